// The server leaves when idle. An installed app that is opened after that says what to do, and keeps trying.

const CACHE = "offline";
const FILES = ["offline.html", "css/base.css", "js/offline.js"];

addEventListener("install", (event) => {
  skipWaiting();
  event.waitUntil(caches.open(CACHE).then((cache) => cache.addAll(FILES)));
});

addEventListener("fetch", (event) => {
  const { request } = event;
  const isKept = FILES.some((file) => request.url.endsWith(`/${file}`));
  const fallback = request.destination === "document" ? "offline.html" : isKept && request;
  if (fallback) event.respondWith(fetch(request).catch(() => caches.match(fallback)));
});
