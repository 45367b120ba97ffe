/* Runs the commands of README.md with Apache's multi-threaded C client. */

#define THREADED
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <zookeeper/zookeeper.h>

enum { SESSION_TIMEOUT_MS = 30000, FIRST_NAME = 100000, MAX_PATH = 32, MAX_WORDS = 16 };
enum { ALL_TIMED = 16, SAMPLING = 7, MAX_LATENCIES = 1 << 20 };

static zhandle_t *zk;
static const char *_Atomic failure;

struct caller {
    int index, turn;
    uint32_t seed;
    long start;
};

/* Keeps a number of asynchronous calls outstanding: each completion makes the next call. */
static struct {
    bool exists, watches, once;
    int percent_read;
    char (*paths)[MAX_PATH], (*written)[MAX_PATH];
    char *value;
    int count, size, outstanding;
    long done, span, timed, latencies[MAX_LATENCIES];
    atomic_bool running;
    sem_t finished;
} job;

static void send_call(struct caller *caller);

static void ignore_event(zhandle_t *handle, int type, int state, const char *path, void *context) {}

static long nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void check_value(const char *path, int size, const char *data, int length) {
    if (length != size || (size > 0 && (memcmp(data, path, strlen(path)) != 0 || data[size - 1] != '.')))
        failure = "wrong value";
}

static void on_stat(int code, const struct Stat *stat, const void *context) {
    struct caller *caller = (struct caller *)context;
    if (code != ZOK)
        failure = zerror(code);
    else if (stat->dataLength != job.size)
        failure = "wrong length";
    if (caller->start && job.timed < MAX_LATENCIES)
        job.latencies[job.timed++] = nanoseconds() - caller->start;
    job.done++;
    int next = caller->index + job.outstanding;
    caller->index = next % job.count;
    if (!failure && (job.once ? next < job.count : job.running))
        send_call(caller);
    else
        sem_post(&job.finished);
}

static void on_data(int code, const char *data, int length, const struct Stat *stat, const void *context) {
    check_value(job.paths[((const struct caller *)context)->index], job.size, data, length);
    on_stat(code, stat, context);
}

static void send_call(struct caller *caller) {
    const char *path = job.paths[caller->index];
    caller->start = job.outstanding <= ALL_TIMED || caller->turn++ % SAMPLING == 0 ? nanoseconds() : 0;
    caller->seed = caller->seed * 1103515245 + 12345;
    int code;
    if ((caller->seed >> 16) % 100 >= job.percent_read)
        code = zoo_aset(zk, job.written[caller->index], job.value, job.size, -1, on_stat, caller);
    else if (job.exists)
        code = zoo_aexists(zk, path, 0, on_stat, caller);
    else
        code = zoo_awget(zk, path, job.watches ? ignore_event : NULL, NULL, on_data, caller);
    if (code != ZOK) {
        failure = zerror(code);
        sem_post(&job.finished);
    }
}

static void *make_paths(const char *parent) {
    char (*paths)[MAX_PATH] = calloc(job.count, MAX_PATH);
    for (int index = 0; index < job.count; index++)
        snprintf(paths[index], MAX_PATH, "%s/%d", parent, FIRST_NAME + index);
    return paths;
}

/* The words are the parent, the count, the size and the number of callers. */
static long repeat(const char *name, char **words, long millis) {
    bool mixes = sscanf(name, "mix%d", &job.percent_read) == 1, sets = strcmp(name, "set") == 0;
    job.exists = strcmp(name, "exists") == 0;
    job.watches = strcmp(name, "get-watch") == 0;
    if (!(mixes || sets || job.exists || job.watches || strcmp(name, "get") == 0)) {
        failure = "unknown call";
        return 0;
    }
    if (!mixes)
        job.percent_read = sets ? 0 : 100;
    job.once = millis == 0;
    job.count = atoi(words[1]);
    job.size = atoi(words[2]);
    job.outstanding = atoi(words[3]);
    job.paths = make_paths(words[0]);
    job.written = mixes ? make_paths("/written") : job.paths;
    job.value = calloc(job.size + 1, 1);
    job.done = job.timed = 0;
    job.running = true;
    struct caller *callers = calloc(job.outstanding, sizeof *callers);
    long start = nanoseconds();
    for (int number = 0; number < job.outstanding; number++) {
        callers[number] = (struct caller){.index = number % job.count, .turn = number, .seed = number * 2654435761u};
        send_call(&callers[number]);
    }
    long left = millis * 1000 - (nanoseconds() - start) / 1000;
    usleep(left > 0 ? left : 0);
    job.running = false;
    for (int number = 0; number < job.outstanding; number++)
        sem_wait(&job.finished);
    job.span = nanoseconds() - start;
    if (mixes)
        free(job.written);
    free(job.paths);
    free(job.value);
    free(callers);
    return job.done;
}

static int compare(const void *a, const void *b) {
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

static long p99(void) {
    qsort(job.latencies, job.timed, sizeof *job.latencies, compare);
    return job.latencies[job.timed * 99 / 100];
}

static long call(const char *path, int size) {
    char *data = malloc(size + 1);
    time_t deadline = time(NULL) + SESSION_TIMEOUT_MS / 1000;
    int code, length;
    while (length = size + 1, (code = zoo_get(zk, path, 0, data, &length, NULL)) != ZOK && time(NULL) < deadline)
        usleep(1000);
    if (code == ZOK)
        check_value(path, size, data, length);
    else
        failure = zerror(code);
    free(data);
    return 1;
}

static long run(char **words) {
    if (strcmp(words[0], "call") == 0)
        return call(words[1], atoi(words[2]));
    if (strcmp(words[0], "repeat") == 0)
        return repeat(words[1], words + 2, atol(words[6]));
    if (strcmp(words[0], "watch") == 0)
        return repeat("get-watch", words + 1, 0);
    if (strcmp(words[0], "p99") == 0)
        return p99();
    if (strcmp(words[0], "span") == 0)
        return job.span;
    if (strcmp(words[0], "connect") == 0) {
        if (!(zk = zookeeper_init(words[1], ignore_event, SESSION_TIMEOUT_MS, NULL, NULL, 0)))
            failure = "zookeeper_init failed";
    } else if (strcmp(words[0], "close") == 0) {
        zookeeper_close(zk);
    } else {
        failure = "unknown command";
    }
    return 0;
}

int main(void) {
    zoo_set_debug_level(0);
    sem_init(&job.finished, 0, 0);
    char line[4096];
    while (fgets(line, sizeof line, stdin)) {
        char *words[MAX_WORDS] = {0}, *rest = line;
        for (int index = 0; index < MAX_WORDS; index++)
            words[index] = strsep(&rest, "\t\n");
        long count = run(words);
        if (failure)
            printf("error\t%s\n", failure);
        else
            printf("ok\t%ld\n", count);
        fflush(stdout);
    }
}
