package spillway.spark;

import java.util.Map;
import org.apache.spark.SparkContext;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.api.plugin.SparkPlugin;

/** The value of spark.plugins. It attaches each executor to its host's store. */
public final class Plugin implements SparkPlugin {
  @Override
  public DriverPlugin driverPlugin() {
    return new DriverPlugin() {
      @Override
      public Map<String, String> init(SparkContext spark, PluginContext context) {
        // The cache leans on interfaces that Spark changes between minor releases.
        Versions.require(spark.version());
        Registry.start(spark);
        return Map.of();
      }

      @Override
      public void shutdown() {
        Registry.stop();
      }
    };
  }

  @Override
  public ExecutorPlugin executorPlugin() {
    return new ExecutorPlugin() {
      @Override
      public void init(PluginContext context, Map<String, String> fromDriver) {
        Host.start(context);
      }

      @Override
      public void shutdown() {
        Host.stop();
      }
    };
  }
}
