package spillway.spark;

import java.time.Duration;
import java.util.function.Function;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import spillway.Client;
import spillway.SpillwayException;
import spillway.SpillwayException.Code;

/** An executor's client of its host's store, which may be missing, and may come and go. */
final class Attachment implements AutoCloseable {
  /** In place of a store's id. */
  static final String NO_STORE = "";

  private static final Logger LOG = LoggerFactory.getLogger(Attachment.class);
  // Of a store that makes no progress. Shorter than the usual, as the rows can be computed instead.
  private static final Duration TIMEOUT = Duration.ofSeconds(8);

  private final Settings settings;
  private final String host;
  private final Runnable onChange;
  private final Backoff attaching = new Backoff();
  private volatile Client client; // Null while there is none.
  private volatile String id = NO_STORE;
  private boolean hasWarned;

  Attachment(Settings settings, String host, Runnable onChange) {
    this.settings = settings;
    this.host = host;
    this.onChange = onChange;
  }

  String id() {
    return id;
  }

  /** Attaches if it must. */
  boolean isPresent() {
    return client != null || replace(null) != null;
  }

  /**
   * Runs it on the store. If that was stopped and served anew, runs it on the new one.
   *
   * @throws Missing if there is no store
   */
  <T> T call(Function<Client, T> call) {
    Client tried = client;
    try {
      if (tried != null) {
        return call.apply(tried);
      }
    } catch (SpillwayException e) {
      if (e.code() != Code.NO_STORE) {
        throw e;
      }
    }
    Client next = replace(tried);
    if (next == null) {
      throw new Missing(host);
    }
    return call.apply(next);
  }

  // Other threads may be using the stale client, so it is left to the collector.
  private synchronized Client replace(Client stale) {
    if (client != stale || attaching.isOn()) {
      return client;
    }
    String before = id;
    client = attach();
    id = client == null ? NO_STORE : client.storeId();
    if (!id.equals(before)) {
      onChange.run();
    }
    return client;
  }

  private Client attach() {
    try {
      Client attached =
          settings
              .store()
              .map(name -> Client.attach(name, TIMEOUT))
              .orElseGet(() -> Client.attach(TIMEOUT));
      hasWarned = false;
      return attached;
    } catch (SpillwayException | LinkageError e) {
      attaching.note(e);
      if (!hasWarned) {
        LOG.warn(
            "Nothing is cached on {} until it has a store: {}. Run `spillway serve` there, and name"
                + " any but the default in spark.spillway.store or $SPILLWAY_STORE",
            host,
            e instanceof SpillwayException ? e.getMessage() : e.toString());
      }
      hasWarned = true;
      return null;
    }
  }

  @Override
  public void close() {
    Client last = client;
    if (last != null) {
      last.close();
    }
  }

  static final class Missing extends RuntimeException {
    private static final long serialVersionUID = 1;

    Missing(String host) {
      super(host + " has no store");
    }
  }
}
