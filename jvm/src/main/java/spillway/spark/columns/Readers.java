package spillway.spark.columns;

import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskKilledException;
import org.apache.spark.util.TaskCompletionListener;

/**
 * Frees a task's memory at its end. TRANSFORM and pipe() read in a thread that may outlive the task
 * and block for good. Its next read is then refused, and the one under way is given time to finish.
 */
public final class Readers {
  private static final Executor AFTER_GRACE =
      CompletableFuture.delayedExecutor(5, TimeUnit.SECONDS);

  private final TaskContext task;
  private final Set<Thread> threads = new HashSet<>();
  private volatile boolean ended;

  /** Runs {@code free} once no thread of the task can read any more. */
  public Readers(TaskContext task, Runnable free) {
    this.task = task;
    task.addTaskCompletionListener((TaskCompletionListener) completed -> end(free));
  }

  /** Lets this thread use the memory until {@link #haveEnded}, or throws if the task is over. */
  public synchronized void admit() {
    task.killTaskIfInterrupted();
    if (task.isCompleted()) {
      throw new TaskKilledException("the task that was reading the cache has ended");
    }
    threads.add(Thread.currentThread());
  }

  boolean haveEnded() {
    return ended;
  }

  private synchronized void end(Runnable free) {
    ended = true;
    if (threads.stream().anyMatch(thread -> thread != Thread.currentThread() && thread.isAlive())) {
      AFTER_GRACE.execute(free);
    } else {
      free.run();
    }
  }
}
