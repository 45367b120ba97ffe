import static org.apache.zookeeper.ZooDefs.Ids.OPEN_ACL_UNSAFE;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import org.apache.zookeeper.AddWatchMode;
import org.apache.zookeeper.AsyncCallback;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException.Code;
import org.apache.zookeeper.Op;
import org.apache.zookeeper.OpResult;
import org.apache.zookeeper.Watcher;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.data.Stat;

/** The commands `repeat` and `watch`. Keeps a number of asynchronous calls outstanding: each callback makes the next. */
final class Pipeline {
    private static final int FIRST_NAME = 100_000;
    private static final int CHILDREN = 10;
    private static final int ALL_TIMED = 16;
    private static final int SAMPLING = 7;
    private static final Watcher WATCHER = event -> {};

    /** In nanoseconds. Like `done`, it is written by the client's one event thread. */
    final List<Long> latencies = new ArrayList<>();
    /** The nanoseconds from the first call to the last reply. */
    long span;

    private final ZooKeeper zk;
    private final String call;
    private final String[] paths;
    private final String[] written;
    private final byte[] value;
    private final int outstanding;
    private final int percentRead;
    private final CountDownLatch finished;
    private boolean isOnce;
    private long done;
    private volatile boolean running = true;
    private volatile String failure;

    Pipeline(ZooKeeper zk, String call, String parent, int count, int size, int outstanding) {
        this.zk = zk;
        this.call = call;
        this.outstanding = outstanding;
        percentRead = call.startsWith("mix") ? Integer.parseInt(call.substring(3)) : 0;
        paths = paths(parent, count);
        written = percentRead > 0 ? paths("/written", count) : paths;
        value = new byte[size];
        finished = new CountDownLatch(outstanding);
    }

    private static String[] paths(String parent, int count) {
        String[] paths = new String[count];
        Arrays.setAll(paths, index -> parent + "/" + (FIRST_NAME + index));
        return paths;
    }

    static boolean isValue(String path, int size, byte[] data) {
        boolean right = data != null && data.length == size && (size == 0 || data[size - 1] == '.');
        for (int i = 0; right && i < Math.min(size, path.length()); i++) {
            right = data[i] == path.charAt(i);
        }
        return right;
    }

    long run(long millis) throws InterruptedException {
        isOnce = millis == 0;
        long start = System.nanoTime();
        long end = System.currentTimeMillis() + millis;
        for (int number = 0; number < outstanding; number++) {
            new Caller(number).send();
        }
        Thread.sleep(Math.max(0, end - System.currentTimeMillis()));
        running = false;
        finished.await();
        span = System.nanoTime() - start;
        if (failure != null) {
            throw new IllegalStateException(failure);
        }
        return done;
    }

    private final class Caller implements AsyncCallback.DataCallback, AsyncCallback.StatCallback {
        private int index;
        private int turn;
        private int seed;
        private long start;

        Caller(int number) {
            index = number % paths.length;
            turn = number;
            seed = number * (int) 2_654_435_761L;
        }

        private String draw() {
            seed = seed * 1_103_515_245 + 12_345;
            if (percentRead > 0) {
                return (seed >>> 16) % 100 < percentRead ? "get" : "set";
            }
            if (call.equals("set-some-refused")) {
                return (seed >>> 16) % 500 == 0 ? "set-refused" : "set";
            }
            return call;
        }

        void send() {
            String path = paths[index];
            start = outstanding <= ALL_TIMED || turn++ % SAMPLING == 0 ? System.nanoTime() : 0;
            switch (draw()) {
                case "get" -> zk.getData(path, null, this, null);
                case "get-watch" -> zk.getData(path, WATCHER, this, null);
                case "set" -> zk.setData(written[index], value, -1, this, null);
                case "set-refused" -> zk.setData(path, value, Integer.MAX_VALUE, (code, p, c, stat) -> end(code == Code.BADVERSION.intValue()), null);
                case "exists" -> zk.exists(path, null, this, null);
                case "exists-watch" -> zk.exists(path, WATCHER, this, null);
                case "children" -> zk.getChildren(path, null, (code, p, c, names) -> end(code == 0 && names.size() == CHILDREN), null);
                case "children-stat" -> zk.getChildren(path, null, (code, p, c, names, stat) -> end(code == 0 && names.size() == CHILDREN), null);
                case "children-watch" -> zk.getChildren(path, WATCHER, (code, p, c, names) -> end(code == 0 && names.isEmpty()), null);
                case "get-acl" -> zk.getACL(path, null, (code, p, c, acl, stat) -> end(code == 0 && acl.size() == 1), null);
                case "set-acl" -> zk.setACL(path, OPEN_ACL_UNSAFE, -1, this, null);
                case "create" -> create(path, CreateMode.PERSISTENT);
                case "create-sequential" -> create(path, CreateMode.PERSISTENT_SEQUENTIAL);
                case "create-ephemeral" -> create(path, CreateMode.EPHEMERAL);
                case "create-container" -> create(path, CreateMode.CONTAINER);
                case "delete" -> zk.delete(path, -1, this::onVoid, null);
                case "multi" -> zk.multi(List.of(Op.check(path, -1), Op.setData(path, value, -1)), (code, p, c, results) -> end(code == 0 && results.size() == 2), null);
                case "multi-read" -> zk.multi(List.of(Op.getData(path), Op.getChildren(path)), this::onMultiRead, null);
                case "sync" -> zk.sync(path, this::onVoid, null);
                case "add-drop-watch" -> addWatch(path, false);
                case "add-remove-watch" -> addWatch(path, true);
                case "count-descendants" -> zk.getAllChildrenNumber(path, (code, p, c, count) -> end(code == 0 && count == CHILDREN), null);
                case "ephemerals" -> zk.getEphemerals(path, (code, c, found) -> end(code == 0 && found.size() == 1), null);
                case "get-config" -> zk.getConfig(false, (code, p, c, data, stat) -> end(code == 0 && data.length > 0), null);
                default -> throw new IllegalArgumentException("unknown call " + call);
            }
        }

        private void create(String path, CreateMode mode) {
            zk.create(path, value, OPEN_ACL_UNSAFE, mode, (code, p, c, name) -> end(code == 0 && name.startsWith(path)), null);
        }

        private void addWatch(String path, boolean awaitsRemoval) {
            zk.addWatch(path, WATCHER, AddWatchMode.PERSISTENT, (code, p, c) -> {
                boolean waits = awaitsRemoval && code == 0;
                zk.removeAllWatches(path, Watcher.WatcherType.Any, false, waits ? this::onVoid : (r, q, d) -> {}, null);
                if (!waits) {
                    end(code == 0);
                }
            }, null);
        }

        private void onVoid(int code, String path, Object context) {
            end(code == 0);
        }

        private void onMultiRead(int code, String path, Object context, List<OpResult> results) {
            end(code == 0
                    && results.get(0) instanceof OpResult.GetDataResult node
                    && isValue(paths[index], value.length, node.getData())
                    && results.get(1) instanceof OpResult.GetChildrenResult names
                    && names.getChildren().size() == CHILDREN);
        }

        @Override
        public void processResult(int code, String path, Object context, byte[] data, Stat stat) {
            end(code == 0 && isValue(path, value.length, data));
        }

        @Override
        public void processResult(int code, String path, Object context, Stat stat) {
            end(code == 0 && stat.getDataLength() == value.length);
        }

        private void end(boolean isRight) {
            if (!isRight) {
                failure = "wrong reply for " + paths[index];
            }
            if (start != 0) {
                latencies.add(System.nanoTime() - start);
            }
            done++;
            int next = index + outstanding;
            if (failure == null && (isOnce ? next < paths.length : running)) {
                index = next % paths.length;
                send();
            } else {
                finished.countDown();
            }
        }
    }
}
