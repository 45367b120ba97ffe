/* Runs the commands of docs/performance.md with Apache's multi-threaded C client. */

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

static zhandle_t *zk;
static const char *_Atomic failure;

/* Keeps a number of asynchronous calls outstanding: each completion makes the next call. */
static struct {
    enum { GET, SET, WATCH } kind;
    char (*paths)[MAX_PATH];
    char *value;
    int count, size, outstanding;
    long done;
    atomic_bool running;
    sem_t finished;
} job;

static void send_call(intptr_t index);

static void ignore_event(zhandle_t *handle, int type, int state, const char *path, void *context) {}

static void check_value(const char *path, int size, const char *data, int length) {
    if (length != size || memcmp(data, path, strlen(path)) != 0 || data[size - 1] != '.')
        failure = "wrong value";
}

static void on_stat(int code, const struct Stat *stat, const void *context) {
    if (code != ZOK)
        failure = zerror(code);
    else if (stat->dataLength != job.size)
        failure = "wrong length";
    job.done++;
    intptr_t next = (intptr_t)context + job.outstanding;
    if (!failure && (job.kind == WATCH ? next < job.count : job.running))
        send_call(next % job.count);
    else
        sem_post(&job.finished);
}

static void on_data(int code, const char *data, int length, const struct Stat *stat, const void *context) {
    check_value(job.paths[(intptr_t)context], job.size, data, length);
    on_stat(code, stat, context);
}

static void send_call(intptr_t index) {
    const char *path = job.paths[index];
    watcher_fn watcher = job.kind == WATCH ? ignore_event : NULL;
    int code = job.kind == SET ? zoo_aset(zk, path, job.value, job.size, -1, on_stat, (void *)index)
                               : zoo_awget(zk, path, watcher, NULL, on_data, (void *)index);
    if (code != ZOK) {
        failure = zerror(code);
        sem_post(&job.finished);
    }
}

static long run_job(int kind, char **words) {
    job.kind = kind;
    job.count = atoi(words[2]);
    job.size = atoi(words[3]);
    job.outstanding = atoi(words[4]);
    job.paths = calloc(job.count, MAX_PATH);
    job.value = calloc(job.size, 1);
    job.done = 0;
    job.running = true;
    for (int index = 0; index < job.count; index++)
        snprintf(job.paths[index], MAX_PATH, "%s/%d", words[1], FIRST_NAME + index);
    for (int index = 0; index < job.outstanding; index++)
        send_call(index);
    if (kind != WATCH)
        usleep(atol(words[5]) * 1000);
    job.running = false;
    for (int index = 0; index < job.outstanding; index++)
        sem_wait(&job.finished);
    free(job.paths);
    free(job.value);
    return job.done;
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
    if (strcmp(words[0], "get") == 0)
        return run_job(GET, words);
    if (strcmp(words[0], "set") == 0)
        return run_job(SET, words);
    if (strcmp(words[0], "watch") == 0)
        return run_job(WATCH, words);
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
