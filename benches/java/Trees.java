import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.cache.ChildData;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.cache.CuratorCacheListener;
import org.apache.curator.retry.RetryOneTime;
import org.apache.zookeeper.ZKUtil;
import org.apache.zookeeper.ZooKeeper;

/** The command `tree`, with Curator's cache and the client's own recursive delete. */
final class Trees {
    /** As in zkCli's deleteall. */
    private static final int DELETE_BATCH = 1000;
    private static final int VALUE_SIZE = 100;

    private final List<CuratorCache> caches = new ArrayList<>();
    private CuratorFramework curator;

    long run(ZooKeeper zk, String job, String argument) throws Exception {
        switch (job) {
            case "open":
                curator = CuratorFrameworkFactory.newClient(argument, new RetryOneTime(1));
                curator.start();
                curator.blockUntilConnected();
                return 0;
            case "walk":
            case "load":
                load(argument);
                return 0;
            case "check":
                return caches.get(caches.size() - 1).stream().filter(Trees::isRight).count();
            case "delete":
                ZKUtil.deleteRecursive(zk, argument, DELETE_BATCH);
                return 0;
            case "heap":
                System.gc();
                return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
            case "close":
                caches.forEach(CuratorCache::close);
                caches.clear();
                curator.close();
                return 0;
            default:
                throw new IllegalArgumentException("unknown job " + job);
        }
    }

    private void load(String root) throws InterruptedException {
        CountDownLatch loaded = new CountDownLatch(1);
        CuratorCache cache = CuratorCache.build(curator, root);
        cache.listenable().addListener(CuratorCacheListener.builder().forInitialized(loaded::countDown).build());
        caches.add(cache);
        cache.start();
        loaded.await();
    }

    private static boolean isRight(ChildData node) {
        String value = new String(node.getData(), StandardCharsets.US_ASCII);
        return value.length() == VALUE_SIZE && value.startsWith(node.getPath()) && value.endsWith(".");
    }
}
