// In this package so that the stand-in for Spring Cloud's payload has the real one's class name.
package org.springframework.cloud.zookeeper.discovery;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.Arrays;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Stream;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.cache.ChildData;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.cache.CuratorCacheListener;
import org.apache.curator.retry.RetryForever;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;
import org.apache.curator.x.discovery.ServiceType;
import org.apache.curator.x.discovery.UriSpec;
import org.apache.curator.x.discovery.details.JsonInstanceSerializer;
import org.apache.zookeeper.CreateMode;

/** Answers each line of standard input with one line. */
class TreesPeer {
    static CuratorFramework client;
    static ServiceDiscovery<Object> discovery;
    static CuratorCache cache;

    public static void main(String[] arguments) throws Exception {
        client = CuratorFrameworkFactory.newClient(arguments[0], new RetryForever(100));
        client.start();
        discovery = ServiceDiscoveryBuilder.builder(Object.class).client(client).basePath("/services").build();
        discovery.start();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            System.out.println(answer(line.split(" ")));
        }
        System.exit(0);
    }

    static Object answer(String[] words) throws Exception {
        switch (words[0]) {
            case "register":
                var instance = ServiceInstance.builder().name(words[1]).address("java.example").port(80).sslPort(443)
                    .serviceType(ServiceType.valueOf(words[2])).uriSpec(new UriSpec(words[3]))
                    .payload(words[1].equals("spring") ? ZookeeperInstance.in("süd") : null).build();
                discovery.registerService(instance);
                return instance.buildUriSpec();
            case "query":
                return sorted(discovery.queryForInstances(words[1]).stream().map(TreesPeer::describe));
            case "read":
                try {
                    var read = new JsonInstanceSerializer<>(Object.class).deserialize(client.getData().forPath(words[1]));
                    var type = read.getServiceType() == null ? ServiceType.DYNAMIC : read.getServiceType();
                    return Arrays.asList(Objects.toString(read.getName(), ""), Objects.toString(read.getId(), ""),
                        read.getAddress(), read.getPort(), read.getSslPort(), read.getRegistrationTimeUTC(), type,
                        read.isEnabled(), read.buildUriSpec(),
                        read.getPayload() instanceof ZookeeperInstance spring ? spring.metadata.get("zone") : null)
                        .toString().replace("\n", " ");
                } catch (IOException | RuntimeException refusal) {
                    return "refused";
                }
            case "provide":
                try (var provider = discovery.serviceProviderBuilder().serviceName(words[1]).build()) {
                    provider.start();
                    return sorted(provider.getAllInstances().stream().map(found -> "" + found.getPort()));
                }
            case "cache":
                var loaded = new CountDownLatch(1);
                cache = CuratorCache.build(client, words[1]);
                cache.listenable().addListener(CuratorCacheListener.builder().forInitialized(loaded::countDown).build());
                cache.start();
                loaded.await();
                return "loaded";
            case "nodes":
                return sorted(cache.stream().map(TreesPeer::describe));
            case "create":
                client.create().creatingParentsIfNeeded().withMode(CreateMode.EPHEMERAL).forPath(words[1]);
                return "done";
            case "set":
                client.setData().forPath(words[1], "theirs".getBytes());
                return "done";
            case "delete":
                client.delete().deletingChildrenIfNeeded().forPath(words[1]);
                return "done";
            default:
                throw new IllegalArgumentException(words[0]);
        }
    }

    static Object sorted(Stream<String> lines) {
        return lines.sorted().toList();
    }

    static String describe(ServiceInstance<Object> found) {
        return found.getPort() + " " + found.getServiceType() + " " + found.isEnabled() + " " + found.buildUriSpec()
            + " " + found.getPayload();
    }

    static String describe(ChildData node) {
        var stat = node.getStat();
        return node.getPath() + "=" + new String(node.getData()) + "@" + stat.getCzxid() + "," + stat.getMzxid() + ","
            + stat.getVersion() + "," + stat.getEphemeralOwner();
    }
}

class ZookeeperInstance {
    public String id;
    public String name;
    public Map<String, String> metadata;

    static ZookeeperInstance in(String zone) {
        var payload = new ZookeeperInstance();
        payload.id = "application";
        payload.name = "spring";
        payload.metadata = Map.of("zone", zone);
        return payload;
    }

    @Override
    public String toString() {
        return name + new TreeMap<>(metadata);
    }
}
