// A meta refresh would not do: with a # in the address, it only scrolls.

const RETRY_MS = 1000;

setInterval(() => fetch("v1/health").then(() => location.reload(), () => {}), RETRY_MS);
