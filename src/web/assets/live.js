// Refreshes the page when the hub changes. Every page also works without JavaScript.
"use strict";

const main = document.getElementById("main");
const connectionStatus = document.getElementById("live");
let eventSource = null;
let isLoading = false;
let isRefreshPending = false;

const url = new URL(location);
url.searchParams.delete("token");
history.replaceState(null, "", url);

// Replaces the content of `main`, preserving the focus and the form's input. Deferred while text is selected.
async function refreshPage() {
  isRefreshPending = isLoading || !getSelection().isCollapsed;
  if (isRefreshPending) return;
  isLoading = true;
  try {
    const page = new DOMParser().parseFromString(await (await fetch(location)).text(), "text/html");
    const newMain = page.getElementById("main");
    if (!newMain) return;
    const [focused, form] = [document.activeElement, document.getElementById("filters")];
    const focusedHref = main.contains(focused) && focused.getAttribute("href");
    if (form) page.getElementById("filters")?.replaceWith(form);
    main.replaceChildren(...newMain.childNodes);
    main.dataset.version = newMain.dataset.version;
    const link =
      focusedHref && [...main.querySelectorAll("a")].find((anchor) => anchor.getAttribute("href") === focusedHref);
    (link || focused)?.focus({ preventScroll: true });
  } catch {
    connectionStatus.textContent = "not connected";
  } finally {
    isLoading = false;
    if (isRefreshPending) refreshPage();
  }
}

// A browser allows six connections per host, so a hidden tab closes its connection.
function connectEventSource() {
  eventSource?.close();
  if (document.hidden) return;
  eventSource = new EventSource("/events");
  eventSource.onerror = () => (connectionStatus.textContent = "not connected");
  eventSource.onmessage = ({ data }) => {
    connectionStatus.textContent = "live";
    if (data !== main.dataset.version) refreshPage();
  };
}

document.addEventListener("visibilitychange", connectEventSource);
document.addEventListener("selectionchange", () => isRefreshPending && refreshPage());
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input")) return;
  event.preventDefault();
  [...document.querySelectorAll("[name=q]")].pop().focus();
});
// Ages, leases and liveness change with no commit.
setInterval(() => document.hidden || refreshPage(), 15000);
connectEventSource();
