package spillway.spark;

import java.io.Serializable;
import java.util.Arrays;
import java.util.stream.Stream;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.ArrowUtils;

/** The columns of a cached DataFrame, and how its rows are batched. */
record Table(StructType schema, String timeZone, int rowsPerBatch) implements Serializable {
  static final int STATISTICS_PER_COLUMN = 5;
  static final int UPPER_BOUND = 1;

  /** With the lossless forms of intervals and timestamps, as in Spark's own Arrow cache. */
  Schema arrowSchema() {
    return ArrowUtils.toArrowSchema(schema, timeZone, false, false, true);
  }

  DataType[] types() {
    return Arrays.stream(schema.fields()).map(StructField::dataType).toArray(DataType[]::new);
  }

  /** For each column: its bounds, and its counts of nulls, rows and bytes. */
  DataType[] statisticsTypes() {
    return Arrays.stream(types())
        .flatMap(
            type ->
                Stream.of(
                    type, type, DataTypes.IntegerType, DataTypes.IntegerType, DataTypes.LongType))
        .toArray(DataType[]::new);
  }
}
