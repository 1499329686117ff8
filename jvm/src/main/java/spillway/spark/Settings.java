package spillway.spark;

import java.time.Duration;
import java.util.Optional;
import org.apache.spark.SparkConf;
import spillway.spark.columns.Scala;

/**
 * The plug-in's part of Spark's configuration.
 *
 * @param lease how long a store keeps an application's blocks with none of its executors attached
 */
record Settings(Optional<String> store, Duration lease) {
  static Settings of(SparkConf conf) {
    Duration lease = Duration.ofSeconds(conf.getTimeAsSeconds("spark.spillway.lease", "30s"));
    if (lease.toSeconds() < 1) {
      throw new IllegalArgumentException(
          "spark.spillway.lease must be 1s or more, and is " + conf.get("spark.spillway.lease"));
    }
    return new Settings(Scala.optional(conf.getOption("spark.spillway.store")), lease);
  }
}
