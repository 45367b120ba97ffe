import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import javax.security.auth.login.AppConfigurationEntry;
import javax.security.auth.login.Configuration;
import org.apache.zookeeper.AddWatchMode;
import org.apache.zookeeper.AsyncCallback;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.Watcher;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.client.ZKClientConfig;
import org.apache.zookeeper.data.Stat;

/** Runs the commands of docs/performance.md with Apache's Java client. */
public final class Worker {
    private static final int SESSION_TIMEOUT_MS = 30_000;
    private static final int FIRST_NAME = 100_000;

    private final CuratorLocks locks = new CuratorLocks();
    private final Trees trees = new Trees();
    private ZooKeeper zk;
    private volatile String failure;
    private volatile boolean running;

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
            case "get":
            case "set":
            case "watch":
                return new Pipeline(words).run();
            case "events":
                return events(words[1], Integer.parseInt(words[2]), Long.parseLong(words[3]));
            case "sessions":
                locks.open(words[1], Integer.parseInt(words[2]), SESSION_TIMEOUT_MS);
                return 0;
            case "lock":
                return locks.contend(words[1], Long.parseLong(words[2]));
            case "close":
                locks.close();
                zk.close();
                return 0;
            default:
                throw new IllegalArgumentException("unknown command " + words[0]);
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
                checkValue(path, size, zk.getData(path, false, null));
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

    private void checkValue(String path, int size, byte[] data) {
        boolean right = data != null && data.length == size && data[size - 1] == '.';
        for (int i = 0; right && i < path.length(); i++) {
            right = data[i] == path.charAt(i);
        }
        if (!right) {
            failure = "wrong value for " + path;
        }
    }

    /** Keeps a number of asynchronous calls outstanding: each callback makes the next call. */
    private final class Pipeline implements AsyncCallback.DataCallback, AsyncCallback.StatCallback {
        private final String[] paths;
        private final byte[] value;
        private final int outstanding;
        private final long millis;
        private final boolean writing;
        private final Watcher watcher;
        private final CountDownLatch finished;
        private long done;

        Pipeline(String[] words) {
            paths = new String[Integer.parseInt(words[2])];
            Arrays.setAll(paths, index -> words[1] + "/" + (FIRST_NAME + index));
            value = new byte[Integer.parseInt(words[3])];
            outstanding = Integer.parseInt(words[4]);
            writing = words[0].equals("set");
            watcher = words[0].equals("watch") ? event -> {} : null;
            millis = watcher == null ? Long.parseLong(words[5]) : 0;
            finished = new CountDownLatch(outstanding);
        }

        long run() throws InterruptedException {
            running = true;
            for (int index = 0; index < outstanding; index++) {
                send(new int[] {index});
            }
            Thread.sleep(millis);
            running = false;
            finished.await();
            return done;
        }

        private void send(int[] cursor) {
            if (writing) {
                zk.setData(paths[cursor[0]], value, -1, this, cursor);
            } else {
                zk.getData(paths[cursor[0]], watcher, this, cursor);
            }
        }

        @Override
        public void processResult(int code, String path, Object cursor, byte[] data, Stat stat) {
            checkValue(path, value.length, data);
            processResult(code, path, cursor, stat);
        }

        @Override
        public void processResult(int code, String path, Object context, Stat stat) {
            if (code != 0 || stat.getDataLength() != value.length) {
                failure = "wrong reply for " + path + ", code " + code;
            }
            done++;
            int[] cursor = (int[]) context;
            int next = cursor[0] + outstanding;
            if (failure == null && (watcher == null ? running : next < paths.length)) {
                cursor[0] = next % paths.length;
                send(cursor);
            } else {
                finished.countDown();
            }
        }
    }
}
