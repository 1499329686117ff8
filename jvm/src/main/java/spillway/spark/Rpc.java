package spillway.spark;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.time.Duration;
import java.util.Arrays;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.TimeUnit;
import org.apache.spark.rpc.RpcCallContext;
import org.apache.spark.rpc.RpcEndpoint;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.rpc.RpcTimeout;
import org.apache.spark.util.ThreadUtils;
import scala.PartialFunction;
import scala.concurrent.duration.FiniteDuration;
import scala.reflect.ClassTag;
import scala.runtime.AbstractPartialFunction;
import scala.runtime.BoxedUnit;

/**
 * Calls of a Java interface, over Spark's RPC. Its methods take and return only the JDK's and
 * Spark's types, because Spark's RPC threads cannot load a class from --jars.
 */
final class Rpc {
  private Rpc() {}

  /** Each call runs on a thread of its own, so it may block. */
  static <T> RpcEndpointRef serve(RpcEnv env, Class<T> api, T target) {
    return env.setupEndpoint(nameOf(api), new Endpoint(env, api, target));
  }

  static String nameOf(Class<?> api) {
    return api.getName();
  }

  /** A call that fails or times out throws {@link Failure}. */
  static <T> T connect(RpcEndpointRef endpoint, Class<T> api, Duration limit) {
    var timeout =
        new RpcTimeout(
            new FiniteDuration(limit.toNanos(), TimeUnit.NANOSECONDS), "the Spillway plug-in");
    return api.cast(
        Proxy.newProxyInstance(
            api.getClassLoader(),
            new Class<?>[] {api},
            (proxy, method, arguments) -> {
              Object[] call = {method.getName(), arguments};
              try {
                return endpoint.askSync(call, timeout, ClassTag.<Object[]>apply(Object[].class))[0];
              } catch (Exception e) {
                throw new Failure(method.getName(), e);
              }
            }));
  }

  static final class Failure extends RuntimeException {
    private static final long serialVersionUID = 1;

    Failure(String method, Exception cause) {
      super("Spillway's call of " + method + " failed", cause);
    }
  }

  private static final class Endpoint implements RpcEndpoint {
    private final RpcEnv env;
    private final Class<?> api;
    private final Object target;
    private final ExecutorService threads = ThreadUtils.newDaemonCachedThreadPool("spillway-rpc");

    Endpoint(RpcEnv env, Class<?> api, Object target) {
      this.env = env;
      this.api = api;
      this.target = target;
    }

    @Override
    public RpcEnv rpcEnv() {
      return env;
    }

    @Override
    public void onStop() {
      threads.shutdown();
    }

    @Override
    public PartialFunction<Object, BoxedUnit> receiveAndReply(RpcCallContext caller) {
      return new AbstractPartialFunction<>() {
        @Override
        public boolean isDefinedAt(Object call) {
          return call instanceof Object[];
        }

        @Override
        public BoxedUnit apply(Object call) {
          threads.execute(() -> answer((Object[]) call, caller));
          return BoxedUnit.UNIT;
        }
      };
    }

    private void answer(Object[] call, RpcCallContext caller) {
      try {
        Method method =
            Arrays.stream(api.getMethods())
                .filter(m -> m.getName().equals(call[0]))
                .findAny()
                .orElseThrow();
        caller.reply(new Object[] {method.invoke(target, (Object[]) call[1])});
      } catch (InvocationTargetException e) {
        caller.sendFailure(new IllegalStateException(e.getCause().toString()));
      } catch (ReflectiveOperationException | RuntimeException e) {
        caller.sendFailure(e);
      }
    }
  }
}
