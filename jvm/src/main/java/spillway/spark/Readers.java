package spillway.spark;

import java.util.HashSet;
import java.util.Set;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskKilledException;
import org.apache.spark.util.TaskCompletionListener;
import org.sparkproject.guava.util.concurrent.Uninterruptibles;

/**
 * Frees a task's memory when no thread can be reading it. TRANSFORM and pipe() read in a thread
 * that may outlive the task.
 */
final class Readers {
  private final TaskContext task;
  private final Set<Thread> threads = new HashSet<>();

  Readers(TaskContext task, Runnable free) {
    this.task = task;
    task.addTaskCompletionListener((TaskCompletionListener) ended -> freeAfterAll(free));
  }

  /** Lets this thread use the memory for as long as it lives, or throws if the task is over. */
  synchronized void admit() {
    task.killTaskIfInterrupted();
    if (task.isCompleted()) {
      throw new TaskKilledException("the task that was reading the cache has ended");
    }
    threads.add(Thread.currentThread());
  }

  private synchronized void freeAfterAll(Runnable free) {
    threads.removeIf(thread -> thread == Thread.currentThread() || !thread.isAlive());
    if (threads.isEmpty()) {
      free.run();
      return;
    }
    Thread waiter =
        new Thread(
            () -> {
              threads.forEach(Uninterruptibles::joinUninterruptibly);
              free.run();
            },
            "spillway-last-reader");
    waiter.setDaemon(true);
    waiter.start();
  }
}
