// The server leaves when idle. An installed app that is opened after that says what to do, and keeps trying.

const CACHE = "offline";

addEventListener("install", (event) => {
  event.waitUntil(caches.open(CACHE).then((cache) => cache.addAll(["offline.html", "css/base.css"])));
});

addEventListener("fetch", (event) => {
  const { request } = event;
  const fallback = { document: "offline.html", style: request }[request.destination];
  if (fallback) event.respondWith(fetch(request).catch(() => caches.match(fallback)));
});
