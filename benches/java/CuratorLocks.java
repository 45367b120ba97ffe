import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryOneTime;

/** The commands `sessions` and `lock`, with Curator's InterProcessMutex and a thread for each session. */
final class CuratorLocks {
    private final List<CuratorFramework> sessions = new ArrayList<>();
    private final ExecutorService threads = Executors.newCachedThreadPool();

    void open(String servers, int count, int timeoutMs) throws InterruptedException {
        while (sessions.size() < count) {
            CuratorFramework session = CuratorFrameworkFactory.newClient(servers, timeoutMs, timeoutMs, new RetryOneTime(1));
            session.start();
            session.blockUntilConnected();
            sessions.add(session);
        }
    }

    long contend(String path, long millis) throws Exception {
        long end = System.currentTimeMillis() + millis;
        AtomicBoolean held = new AtomicBoolean();
        AtomicReference<CuratorFramework> lastHolder = new AtomicReference<>(sessions.get(0));
        AtomicLong handOvers = new AtomicLong();
        List<Callable<Void>> contenders = new ArrayList<>();
        for (CuratorFramework session : sessions) {
            contenders.add(() -> {
                InterProcessMutex mutex = new InterProcessMutex(session, path);
                while (System.currentTimeMillis() < end) {
                    mutex.acquire();
                    if (held.getAndSet(true)) {
                        throw new IllegalStateException("two sessions held the lock at once");
                    }
                    handOvers.addAndGet(lastHolder.getAndSet(session) == session ? 0 : 1);
                    held.set(false);
                    mutex.release();
                }
                return null;
            });
        }
        for (Future<Void> contender : threads.invokeAll(contenders)) {
            contender.get();
        }
        return handOvers.get();
    }

    void close() throws InterruptedException {
        // Each close sleeps for a tenth of a second.
        threads.invokeAll(sessions.stream().map(session -> Executors.callable(session::close)).toList());
        sessions.clear();
    }
}
