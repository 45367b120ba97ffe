import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.io.BufferedReader;
import java.io.Closeable;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicLong;
import org.apache.curator.framework.recipes.barriers.*;
import org.apache.curator.framework.recipes.leader.*;
import org.apache.curator.framework.recipes.locks.*;
import org.apache.curator.framework.recipes.nodes.*;
import org.apache.curator.framework.recipes.shared.SharedCount;
import org.apache.curator.retry.RetryNTimes;
import org.apache.zookeeper.CreateMode;

/** Runs Curator's recipes on command. Each line is `COMMAND PATH [ARGUMENT]`, and is answered by one line. */
public class Recipes {
    static final RetryNTimes RETRY = new RetryNTimes(100, 10);
    static final Map<String, Object> recipes = new HashMap<>();
    static CuratorFramework zk;

    public static void main(String[] arguments) throws Exception {
        zk = CuratorFrameworkFactory.newClient(arguments[0], 30_000, 60_000, RETRY);
        zk.start();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = (line + " 0").split(" ");
            try {
                System.out.println(run(words[0], words[1], words[2]));
            } catch (Exception failure) {
                System.out.println(failure);
            }
        }
        System.exit(0);
    }

    /** The one recipe at a path, which is made on first use. */
    @SuppressWarnings("unchecked")
    static <T> T at(String path, Callable<T> make) throws Exception {
        if (!recipes.containsKey(path)) {
            recipes.put(path, make.call());
        }
        return (T) recipes.get(path);
    }

    static InterProcessMutex lock(String kind, String path) throws Exception {
        if (kind.equals("mutex")) {
            return at(path, () -> new InterProcessMutex(zk, path));
        }
        InterProcessReadWriteLock lock = at(path, () -> new InterProcessReadWriteLock(zk, path));
        return kind.equals("read") ? lock.readLock() : lock.writeLock();
    }

    static SharedCount count(String path) throws Exception {
        return at(path, () -> {
            SharedCount count = new SharedCount(zk, path, 0);
            count.start();
            return count;
        });
    }

    static Object run(String command, String path, String argument) throws Exception {
        switch (command) {
            case "mutex", "read", "write":
                return lock(command, path).acquire(Long.parseLong(argument), MILLISECONDS);
            case "release":
                lock(argument, path).release();
                break;
            case "lease":
                Lease lease = new InterProcessSemaphoreV2(zk, path, 2).acquire(Long.parseLong(argument), MILLISECONDS);
                if (lease != null) {
                    recipes.put(path, lease);
                }
                return lease != null;
            case "latch":
                at(path, () -> new LeaderLatch(zk, path, argument)).start();
                break;
            case "selector":
                LeaderSelector selector = at(path, () -> new LeaderSelector(zk, path, new LeadsUntilClosed()));
                selector.setId(argument);
                selector.start();
                break;
            case "leads":
                return recipes.get(path) instanceof LeaderLatch latch
                        ? latch.hasLeadership() + " " + latch.getLeader().getId()
                        : ((LeaderSelector) recipes.get(path)).hasLeadership() + " "
                                + ((LeaderSelector) recipes.get(path)).getLeader().getId();
            case "set-barrier":
                new DistributedBarrier(zk, path).setBarrier();
                break;
            case "remove-barrier":
                new DistributedBarrier(zk, path).removeBarrier();
                break;
            case "wait":
                return new DistributedBarrier(zk, path).waitOnBarrier(Long.parseLong(argument), MILLISECONDS);
            case "enter":
                at(path, () -> new DistributedDoubleBarrier(zk, path, 2)).enter();
                break;
            case "leave":
                ((DistributedDoubleBarrier) recipes.remove(path)).leave();
                break;
            case "count":
                return count(path).getCount();
            case "set-count":
                count(path).setCount(Integer.parseInt(argument));
                break;
            case "add":
                return new DistributedAtomicLong(zk, path, RETRY).add(Long.parseLong(argument)).postValue();
            case "node":
                PersistentNode node =
                        at(path, () -> new PersistentNode(zk, CreateMode.EPHEMERAL, false, path, argument.getBytes(UTF_8)));
                node.start();
                return node.waitForInitialCreate(60_000, MILLISECONDS);
            case "join":
                at(path, () -> new GroupMember(zk, path, "java", argument.getBytes(UTF_8))).start();
                break;
            case "members":
                Map<String, String> members = new TreeMap<>();
                ((GroupMember) recipes.get(path)).getCurrentMembers()
                        .forEach((id, payload) -> members.put(id, new String(payload, UTF_8)));
                return members;
            case "close":
                ((Closeable) recipes.remove(path)).close();
                break;
            default:
                return "unknown command " + command;
        }
        return "ok";
    }

    static class LeadsUntilClosed extends LeaderSelectorListenerAdapter {
        @Override
        public void takeLeadership(CuratorFramework client) throws InterruptedException {
            Thread.sleep(Long.MAX_VALUE);
        }
    }
}
