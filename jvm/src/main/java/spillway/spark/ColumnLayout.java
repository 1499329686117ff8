package spillway.spark;

import java.util.ArrayList;
import java.util.List;
import org.apache.arrow.vector.TypeLayout;
import org.apache.arrow.vector.types.pojo.ArrowType.ArrowTypeID;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.util.ArrowUtils;

/**
 * Which of a record batch's nodes and buffers are a column's. Arrow numbers them depth first.
 *
 * @param endBuffer the one after the last of its children's
 */
record ColumnLayout(
    DataType type,
    ArrowTypeID kind,
    int node,
    int firstBuffer,
    int ownBuffers,
    int endBuffer,
    List<ColumnLayout> children) {
  static List<ColumnLayout> of(Schema schema) {
    return new Numbering().number(schema.getFields());
  }

  private static final class Numbering {
    private int nodes;
    private int buffers;

    List<ColumnLayout> number(List<Field> fields) {
      List<ColumnLayout> layouts = new ArrayList<>();
      for (Field field : fields) {
        int node = nodes++;
        int first = buffers;
        int own = TypeLayout.getTypeBufferCount(field.getType());
        buffers += own;
        List<ColumnLayout> children = number(field.getChildren());
        layouts.add(
            new ColumnLayout(
                ArrowUtils.fromArrowField(field),
                field.getType().getTypeID(),
                node,
                first,
                own,
                buffers,
                children));
      }
      return layouts;
    }
  }
}
