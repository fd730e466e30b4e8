// Prints the monotonic clock, in nanoseconds, at each exit that pm2's bus reports.
const pm2 = require(process.argv[2]);
pm2.connect(() =>
  pm2.launchBus((_, bus) => {
    bus.on("process:event", ({ event }) => event === "exit" && console.log(String(process.hrtime.bigint())));
    console.log("ready");
  }),
);
