import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicLong;
import org.apache.curator.framework.recipes.barriers.DistributedBarrier;
import org.apache.curator.framework.recipes.barriers.DistributedDoubleBarrier;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.framework.recipes.locks.Lease;
import org.apache.curator.framework.recipes.nodes.PersistentNode;
import org.apache.curator.retry.RetryNTimes;
import org.apache.curator.retry.RetryOneTime;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;
import org.apache.curator.x.discovery.ServiceProvider;
import org.apache.curator.x.discovery.ServiceType;
import org.apache.zookeeper.CreateMode;

/** The commands `sessions` and `recipe`, with Curator and a thread for each session. The turns are those of ours.rs. */
final class Recipes {
    private static final List<String> CONTENDED = List.of("mutex", "read-write-lock", "semaphore", "election", "counter", "queue");
    private static final int LEASES = 2;
    private static final String SERVICE = "service";
    private static final int INSTANCES = 10;
    private static final int PICKS = 1000;
    private static final int PATIENCE_SECONDS = 30;

    /** In nanoseconds, like `span`. */
    final List<Long> latencies = new ArrayList<>();
    long span;

    private final List<CuratorFramework> sessions = new ArrayList<>();
    private final ExecutorService threads = Executors.newCachedThreadPool();
    private final AtomicLong start = new AtomicLong();
    private final AtomicLong repeats = new AtomicLong();
    private final AtomicInteger taken = new AtomicInteger();
    private final AtomicInteger lastHolder = new AtomicInteger();
    private long nanos;

    private interface Step {
        void run(int number) throws Exception;
    }

    void open(String servers, int count, int timeoutMs) throws InterruptedException {
        while (sessions.size() < count) {
            CuratorFramework session = CuratorFrameworkFactory.newClient(servers, timeoutMs, timeoutMs, new RetryOneTime(1));
            session.start();
            session.blockUntilConnected();
            sessions.add(session);
        }
    }

    long contend(String recipe, String path, long millis) throws Exception {
        nanos = millis * 1_000_000;
        latencies.clear();
        start.set(0);
        repeats.set(0);
        lastHolder.set(-1);
        together(CONTENDED.contains(recipe) ? sessions.size() : 1, number -> contend(recipe, path, number));
        return latencies.size() - repeats.get();
    }

    void close() throws Exception {
        // Each close sleeps for a tenth of a second.
        together(sessions.size(), number -> sessions.get(number).close());
        sessions.clear();
    }

    private void contend(String recipe, String path, int number) throws Exception {
        CuratorFramework zk = sessions.get(number);
        CuratorFramework other = sessions.get(sessions.size() - 1);
        switch (recipe) {
            case "mutex" -> {
                InterProcessMutex mutex = new InterProcessMutex(zk, path);
                turns(turn -> {
                    mutex.acquire();
                    takeTurn(number);
                    mutex.release();
                });
            }
            case "read-write-lock" -> {
                InterProcessReadWriteLock both = new InterProcessReadWriteLock(zk, path);
                InterProcessMutex lock = number == 0 ? both.writeLock() : both.readLock();
                turns(turn -> {
                    lock.acquire();
                    hold(number == 0 ? sessions.size() : 1, sessions.size());
                    lock.release();
                });
            }
            case "semaphore" -> {
                InterProcessSemaphoreV2 semaphore = new InterProcessSemaphoreV2(zk, path, LEASES);
                turns(turn -> {
                    try (Lease lease = semaphore.acquire()) {
                        hold(1, LEASES);
                    }
                });
            }
            case "election" -> turns(turn -> {
                try (LeaderLatch latch = new LeaderLatch(zk, path, "candidate")) {
                    latch.start();
                    latch.await();
                    takeTurn(number);
                }
            });
            case "counter" -> {
                DistributedAtomicLong counter = new DistributedAtomicLong(zk, path, new RetryNTimes(Integer.MAX_VALUE, 0));
                turns(turn -> check(counter.increment().succeeded(), "nothing was added"));
            }
            case "barrier" -> barrier(zk, other, path);
            case "double-barrier" -> turns(turn -> {
                List<DistributedDoubleBarrier> members =
                        sessions.stream().map(it -> new DistributedDoubleBarrier(it, path + "/" + turn, sessions.size())).toList();
                together(members.size(), member -> members.get(member).enter());
                together(members.size(), member -> members.get(member).leave());
            });
            case "persistent-node" -> turns(turn -> {
                try (PersistentNode node = new PersistentNode(zk, CreateMode.EPHEMERAL, false, path, bytes(SERVICE))) {
                    node.start();
                    check(node.waitForInitialCreate(PATIENCE_SECONDS, TimeUnit.SECONDS), "the node was not created");
                    check(turn > 0 || other.checkExists().forPath(path) != null, "the node is missing");
                }
            });
            case "cache-update" -> cacheUpdate(zk, other, path);
            case "discovery-register" -> {
                try (ServiceDiscovery<Void> discovery = discovery(zk, path)) {
                    turns(turn -> {
                        ServiceInstance<Void> instance = register(discovery);
                        check(turn > 0 || other.getChildren().forPath(path + "/" + SERVICE).size() == 1, "the instance is missing");
                        discovery.unregisterService(instance);
                    });
                }
            }
            case "discovery-lookup", "discovery-pick" -> {
                try (ServiceDiscovery<Void> provider = discovery(other, path); ServiceDiscovery<Void> discovery = discovery(zk, path)) {
                    together(INSTANCES, instance -> register(provider));
                    if (recipe.equals("discovery-pick")) {
                        pick(discovery);
                    } else {
                        turns(turn -> check(discovery.queryForInstances(SERVICE).size() == INSTANCES, "instances are missing"));
                    }
                }
            }
            case "queue" -> {
                try (QueueWorker worker = new QueueWorker(zk, path)) {
                    worker.awaitJob();
                    turns(turn -> worker.awaitJob());
                }
            }
            default -> throw new IllegalArgumentException("unknown recipe " + recipe);
        }
    }

    private void barrier(CuratorFramework zk, CuratorFramework other, String path) throws Exception {
        DistributedBarrier keeper = new DistributedBarrier(zk, path);
        DistributedBarrier waiter = new DistributedBarrier(other, path);
        turns(turn -> {
            keeper.setBarrier();
            AtomicBoolean isUp = new AtomicBoolean(true);
            Future<Boolean> wasUp = threads.submit(() -> {
                waiter.waitOnBarrier();
                return isUp.get();
            });
            check(zk.checkExists().forPath(path) != null, "the barrier is not up");
            isUp.set(false);
            keeper.removeBarrier();
            check(!wasUp.get(), "the barrier let a waiter through");
        });
    }

    private void cacheUpdate(CuratorFramework zk, CuratorFramework other, String path) throws Exception {
        zk.create().forPath(path, new byte[0]);
        BlockingQueue<byte[]> values = new LinkedBlockingQueue<>();
        try (CuratorCache cache = CuratorCache.build(other, path)) {
            cache.listenable().addListener((type, old, node) -> values.add(node.getData()));
            cache.start();
            values.take();
            turns(turn -> {
                byte[] value = bytes(Integer.toString(turn));
                zk.setData().forPath(path, value);
                check(Arrays.equals(values.take(), value), "the cache has a wrong value");
            });
        }
    }

    private void pick(ServiceDiscovery<Void> discovery) throws Exception {
        try (ServiceProvider<Void> service = discovery.serviceProviderBuilder().serviceName(SERVICE).build()) {
            service.start();
            turns(turn -> {
                for (int pick = 0; pick < PICKS; pick++) {
                    check(service.getInstance() != null, "no instance");
                }
            });
        }
    }

    private static ServiceDiscovery<Void> discovery(CuratorFramework zk, String path) throws Exception {
        ServiceDiscovery<Void> discovery = ServiceDiscoveryBuilder.builder(Void.class).client(zk).basePath(path).build();
        discovery.start();
        return discovery;
    }

    private static ServiceInstance<Void> register(ServiceDiscovery<Void> discovery) throws Exception {
        // The instance's builder would list the machine's network interfaces each time.
        ServiceInstance<Void> instance = new ServiceInstance<>(SERVICE, UUID.randomUUID().toString(), "127.0.0.1", 80,
                null, null, System.currentTimeMillis(), ServiceType.DYNAMIC, null);
        discovery.registerService(instance);
        return instance;
    }

    /** Takes turns until the time is up, and times each. */
    private void turns(Step step) throws Exception {
        long began = System.nanoTime();
        start.compareAndSet(0, began);
        for (int turn = 0; began - start.get() < nanos; turn++) {
            step.run(turn);
            long ended = System.nanoTime();
            synchronized (latencies) {
                latencies.add(ended - began);
                span = ended - start.get();
            }
            began = ended;
        }
    }

    private void together(int count, Step step) throws Exception {
        List<Callable<Void>> tasks = IntStream.range(0, count).<Callable<Void>>mapToObj(number -> () -> {
            step.run(number);
            return null;
        }).toList();
        for (Future<Void> task : threads.invokeAll(tasks)) {
            task.get();
        }
    }

    private void hold(int share, int places) {
        check(taken.addAndGet(share) <= places, "too many holders at once");
        taken.addAndGet(-share);
    }

    private void takeTurn(int number) {
        repeats.addAndGet(lastHolder.getAndSet(number) == number && sessions.size() > 1 ? 1 : 0);
        hold(1, 1);
    }

    private static void check(boolean isRight, String fault) {
        if (!isRight) {
            throw new IllegalStateException(fault);
        }
    }

    private static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.US_ASCII);
    }
}
