// Writes a key for each rising number through ioredis's cluster client, and prints those that were taken.
const Redis = require("ioredis");

const cluster = new Redis.Cluster([{ host: "127.0.0.1", port: Number(process.argv[1]) }]);
cluster.on("error", () => {});
(async () => {
  for (let number = 0; ; number++) {
    const key = `node:${number}`;
    await cluster.set(key, 1).then(() => console.log(key), () => {});
    await new Promise((resolve) => setTimeout(resolve, 2));
  }
})();
