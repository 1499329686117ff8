package spillway.spark;

import com.esotericsoftware.kryo.Kryo;
import com.esotericsoftware.kryo.KryoException;
import com.esotericsoftware.kryo.KryoSerializable;
import com.esotericsoftware.kryo.io.Input;
import com.esotericsoftware.kryo.io.KryoDataInput;
import com.esotericsoftware.kryo.io.KryoDataOutput;
import com.esotericsoftware.kryo.io.Output;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.Externalizable;
import java.io.IOException;
import java.io.ObjectInput;
import java.io.ObjectOutput;
import java.nio.ByteBuffer;
import java.util.UUID;
import org.apache.spark.TaskContext;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import spillway.Level;
import spillway.PutOptions;
import spillway.SpillwayException;
import spillway.SpillwayException.Code;
import spillway.StreamReader;
import spillway.StreamWriter;

/**
 * What Spark's block manager holds in place of a partition. Serialized, it brings the block's bytes
 * along, and they land in the receiver's store. So Spark's replication and remote reads move them.
 *
 * <p>It is public only for spark.kryo.classesToRegister.
 */
public final class Ticket implements Externalizable, KryoSerializable {
  private static final long serialVersionUID = 1;
  private static final Logger LOG = LoggerFactory.getLogger(Ticket.class);
  private static final int CHUNK = 1 << 20;
  // Spark serializes it into the heap, and sends it as one frame.
  static final long MOST_SENT = Math.min(Runtime.getRuntime().maxMemory() / 4, 2000L << 20);
  // In place of a chunk's length.
  private static final int END = -1;
  private static final int BROKEN = -2;

  private Cache cache;
  private int partition;
  private String landedAs;

  /** For the serializers. */
  public Ticket() {}

  Ticket(Cache cache, int partition) {
    this.cache = cache;
    this.partition = partition;
  }

  /** The name of the passing copy that a remote read made. Its reader removes it. */
  String landedAs() {
    return landedAs;
  }

  // A failure is left for the receiver to throw, as here it would leave the ticket locked for good.
  private void send(DataOutput out) throws IOException {
    out.writeUTF(cache.encode());
    out.writeInt(partition);
    String name = cache.block(partition);
    try (StreamReader block = open(name)) {
      if (block != null && block.size() > MOST_SENT) {
        LOG.warn(
            "{} has {} bytes, and only {} can be sent: use more partitions",
            name,
            block.size(),
            MOST_SENT);
        out.writeInt(BROKEN);
        return;
      }
      ByteBuffer chunk = ByteBuffer.allocate(CHUNK);
      while (block != null && block.read(chunk.clear()) > 0) {
        out.writeInt(chunk.position());
        out.write(chunk.array(), 0, chunk.position());
      }
      out.writeInt(block == null ? BROKEN : END);
    } catch (SpillwayException | Attachment.Missing | Rpc.Failure e) {
      LOG.warn("{} cannot be sent: {}", name, e.getMessage());
      out.writeInt(BROKEN);
    }
  }

  /** Null if it is missing, or need not travel as another executor here has taken it over. */
  private StreamReader open(String name) {
    Host host = Host.get();
    return Versions.isMigrating() && host.handOver(cache.ticket(partition))
        ? null
        : host.store.call(store -> store.openStream(name)).orElse(null);
  }

  // A task deserializes a ticket to read from afar. Any other thread is taking in a replica.
  private void receive(DataInput in) throws IOException {
    cache = Cache.decode(in.readUTF());
    partition = in.readInt();
    Host host = Host.get();
    if (TaskContext.get() != null) {
      landedAs = cache.block(partition) + "." + UUID.randomUUID();
      copy(
          in,
          host.create(
              cache, landedAs, PutOptions.DEFAULT.level(Level.MEMORY_AND_DISK_SER).owned()));
      return;
    }
    copy(in, createReplica(host));
    host.driver.hold(cache.rdd(), partition, host.store.id());
  }

  /** Returns null if the store has the block already. */
  private StreamWriter createReplica(Host host) {
    try {
      return host.create(cache, cache.block(partition), PutOptions.DEFAULT.level(cache.level()));
    } catch (SpillwayException e) {
      if (e.code() == Code.ALREADY_EXISTS) {
        return null;
      }
      throw e;
    }
  }

  private void copy(DataInput in, StreamWriter block) throws IOException {
    try (block) {
      byte[] chunk = new byte[CHUNK];
      for (int length = in.readInt(); length != END; length = in.readInt()) {
        if (length == BROKEN) {
          throw new IOException("the sender could not read " + cache.block(partition));
        }
        in.readFully(chunk, 0, length);
        if (block != null) {
          block.write(ByteBuffer.wrap(chunk, 0, length));
        }
      }
      if (block != null) {
        block.seal();
      }
    }
  }

  @Override
  public void writeExternal(ObjectOutput out) throws IOException {
    send(out);
  }

  @Override
  public void readExternal(ObjectInput in) throws IOException {
    receive(in);
  }

  @Override
  public void write(Kryo kryo, Output out) {
    try {
      send(new KryoDataOutput(out));
    } catch (IOException e) {
      throw new KryoException(e);
    }
  }

  @Override
  public void read(Kryo kryo, Input in) {
    try {
      receive(new KryoDataInput(in));
    } catch (IOException e) {
      throw new KryoException(e);
    }
  }
}
