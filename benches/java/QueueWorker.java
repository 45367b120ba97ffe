import java.io.Closeable;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.recipes.queue.DistributedQueue;
import org.apache.curator.framework.recipes.queue.QueueBuilder;
import org.apache.curator.framework.recipes.queue.QueueConsumer;
import org.apache.curator.framework.recipes.queue.QueueSerializer;
import org.apache.curator.framework.state.ConnectionState;

/** A consumer of Curator's queue, with the lock path that keeps a job from being lost with its worker. */
final class QueueWorker implements QueueConsumer<String>, QueueSerializer<String>, Closeable {
    private final BlockingQueue<String> consumed = new LinkedBlockingQueue<>();
    private final DistributedQueue<String> queue;

    QueueWorker(CuratorFramework zk, String path) throws Exception {
        queue = QueueBuilder.builder(zk, this, this, path).lockPath(path + "-locks").buildQueue();
        queue.start();
    }

    void awaitJob() throws InterruptedException {
        if (!"job".equals(consumed.poll(30, TimeUnit.SECONDS))) {
            throw new IllegalStateException("no job, or a wrong one");
        }
    }

    @Override
    public void consumeMessage(String job) {
        consumed.add(job);
    }

    @Override
    public void stateChanged(CuratorFramework zk, ConnectionState state) {}

    @Override
    public byte[] serialize(String job) {
        return job.getBytes(StandardCharsets.US_ASCII);
    }

    @Override
    public String deserialize(byte[] bytes) {
        return new String(bytes, StandardCharsets.US_ASCII);
    }

    @Override
    public void close() throws IOException {
        queue.close();
    }
}
