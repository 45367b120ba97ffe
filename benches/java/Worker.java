import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import javax.security.auth.login.AppConfigurationEntry;
import javax.security.auth.login.Configuration;
import org.apache.zookeeper.AddWatchMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.Watcher;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.client.ZKClientConfig;

/** Runs the commands of README.md with Apache's Java client. */
public final class Worker {
    private static final int SESSION_TIMEOUT_MS = 30_000;

    private final Recipes recipes = new Recipes();
    private final Trees trees = new Trees();
    private ZooKeeper zk;
    private volatile String failure;
    private List<Long> latencies;
    private long span;

    public static void main(String[] arguments) throws Exception {
        Worker worker = new Worker();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                long count = worker.run(line.split("\t"));
                System.out.println(worker.failure == null ? "ok\t" + count : "error\t" + worker.failure);
            } catch (Exception error) {
                System.out.println("error\t" + error);
            }
        }
        System.exit(0);
    }

    private long run(String[] words) throws Exception {
        switch (words[0]) {
            case "connect":
                connect(words);
                return 0;
            case "tree":
                return trees.run(zk, words[1], words[2]);
            case "call":
                return call(words[1], Integer.parseInt(words[2]));
            case "repeat":
                return repeat(words[1], Arrays.copyOfRange(words, 2, 6), Long.parseLong(words[6]));
            case "watch":
                return repeat("get-watch", Arrays.copyOfRange(words, 1, 5), 0);
            case "p99":
                latencies.sort(null);
                return latencies.get(latencies.size() * 99 / 100);
            case "span":
                return span;
            case "events":
                return events(words[1], Integer.parseInt(words[2]), Long.parseLong(words[3]));
            case "sessions":
                recipes.open(words[1], Integer.parseInt(words[2]), SESSION_TIMEOUT_MS);
                return 0;
            case "recipe":
                latencies = recipes.latencies;
                long turns = recipes.contend(words[1], words[2], Long.parseLong(words[3]));
                span = recipes.span;
                return turns;
            case "close":
                recipes.close();
                close(zk);
                return 0;
            default:
                throw new IllegalArgumentException("unknown command " + words[0]);
        }
    }

    private long repeat(String call, String[] words, long millis) throws InterruptedException {
        Pipeline pipeline = new Pipeline(
                zk, call, words[0], Integer.parseInt(words[1]), Integer.parseInt(words[2]), Integer.parseInt(words[3]));
        latencies = pipeline.latencies;
        long done = pipeline.run(millis);
        span = pipeline.span;
        return done;
    }

    /** Returns once the session has ended, and not after the tenth of a second that the client then sleeps. */
    private static void close(ZooKeeper zk) throws InterruptedException {
        new Thread(new FutureTask<Void>(() -> {
            zk.close();
            return null;
        })).start();
        while (zk.getState().isAlive()) {
            Thread.sleep(1);
        }
    }

    private void connect(String[] words) throws Exception {
        Map<String, String> options = new HashMap<>();
        for (String option : Arrays.copyOfRange(words, 2, words.length)) {
            String[] pair = option.split("=", 2);
            options.put(pair[0], pair[1]);
        }
        ZKClientConfig config = new ZKClientConfig();
        if (options.containsKey("ca")) {
            config.setProperty("zookeeper.client.secure", "true");
            config.setProperty("zookeeper.clientCnxnSocket", "org.apache.zookeeper.ClientCnxnSocketNetty");
            config.setProperty("zookeeper.ssl.trustStore.location", options.get("ca"));
            config.setProperty("zookeeper.ssl.trustStore.type", "PEM");
            config.setProperty("zookeeper.ssl.keyStore.location", options.get("identity"));
            config.setProperty("zookeeper.ssl.keyStore.type", "PEM");
        }
        config.setProperty("zookeeper.sasl.client", String.valueOf(options.containsKey("user")));
        if (options.containsKey("user")) {
            logInAs(options.get("user"), options.get("password"));
        }
        zk = new ZooKeeper(words[1], SESSION_TIMEOUT_MS, event -> {}, config);
    }

    private static void logInAs(String user, String password) {
        AppConfigurationEntry entry = new AppConfigurationEntry(
                "org.apache.zookeeper.server.auth.DigestLoginModule",
                AppConfigurationEntry.LoginModuleControlFlag.REQUIRED,
                Map.of("username", user, "password", password));
        Configuration.setConfiguration(new Configuration() {
            @Override
            public AppConfigurationEntry[] getAppConfigurationEntry(String name) {
                return new AppConfigurationEntry[] {entry};
            }
        });
    }

    private long call(String path, int size) throws Exception {
        long deadline = System.currentTimeMillis() + SESSION_TIMEOUT_MS;
        while (true) {
            try {
                if (!Pipeline.isValue(path, size, zk.getData(path, false, null))) {
                    failure = "wrong value for " + path;
                }
                return 1;
            } catch (KeeperException error) {
                if (System.currentTimeMillis() > deadline) {
                    throw error;
                }
                Thread.sleep(1);
            }
        }
    }

    private long events(String path, int burst, long millis) throws Exception {
        Semaphore bursts = new Semaphore(0);
        long[] seen = {0};
        zk.addWatch(path, event -> {
            if (event.getType() == Watcher.Event.EventType.None) {
                return;
            }
            if (event.getType() != Watcher.Event.EventType.NodeDataChanged || !path.equals(event.getPath())) {
                failure = "wrong event " + event;
            }
            if (++seen[0] % burst == 0) {
                bursts.release();
            }
        }, AddWatchMode.PERSISTENT);
        for (long end = System.currentTimeMillis() + millis; System.currentTimeMillis() < end; ) {
            zk.setData(path, new byte[0], -1);
            bursts.acquire();
        }
        return seen[0];
    }
}
