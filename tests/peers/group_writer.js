// Takes a client's name and the members' ports. Adds rising numbers to the set of that name through
// that client, and prints those that were taken.
const { setTimeout: sleep } = require("node:timers/promises");

const [client, ...ports] = process.argv.slice(1);
const members = ports.map((port) => ({ host: "127.0.0.1", port: Number(port) }));
const password = "word";
const tolerant = (emitter) => emitter.on("error", () => {});

function connectIoredis() {
  const Redis = require("ioredis");
  const options = { sentinels: members, name: "main", password, sentinelPassword: password };
  const patience = { failoverDetector: true, sentinelCommandTimeout: 1000, maxRetriesPerRequest: null };
  return tolerant(new Redis({ ...options, ...patience }));
}

// Each gives a function that adds a number.
const clients = {
  async ioredis() {
    const redis = connectIoredis();
    return (number) => redis.sadd(client, number);
  },

  async "node-redis"() {
    const redis = require("redis").createSentinel({
      name: "main",
      sentinelRootNodes: members,
      nodeClientOptions: { password },
      // Else it would wait for ever on a Sentinel that is frozen.
      sentinelClientOptions: { password, pingInterval: 1000, socket: { socketTimeout: 5000 } },
    });
    await tolerant(redis).connect();
    return (number) => redis.sAdd(client, String(number));
  },

  // A worker adds the number. If a queued job is lost, nothing more is printed.
  async bullmq() {
    const { Queue, Worker } = require("bullmq");
    const connection = connectIoredis();
    const queue = tolerant(new Queue("numbers", { connection }));
    const work = (job) => connection.sadd(client, job.data.number);
    const recovery = { lockDuration: 2000, stalledInterval: 1000, maxStalledCount: 100 };
    tolerant(new Worker("numbers", work, { connection, ...recovery }));
    return async (number) => {
      await queue.add("number", { number }, { attempts: 100 });
      while (!(await connection.sismember(client, number).catch(() => 0))) await sleep(10);
    };
  },
};

(async () => {
  const add = await clients[client]();
  for (let number = 0; ; number++) {
    await add(number).then(() => console.log(number), () => {});
    await sleep(10);
  }
})();
