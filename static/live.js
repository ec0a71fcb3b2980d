// Keeps a page's data-live regions current with one request at a time, and reports failed htmx requests.
// The `live` template tag marks the regions, and webapp/core/polling.py answers the requests.
(() => {
  const VERSION_HEADER = "Live-Version";
  const NO_VERSION = "none";
  const MAX_VERSIONED_POLLS = 30; // then one has no version, which also refreshes texts like "a minute ago"
  const MAX_RETRY_INTERVAL_MS = 30_000;

  const poller = document.createElement("div"); // the source of the polls' htmx events
  const receivedHtmlById = new Map();
  const noticesByTarget = new WeakMap();
  let version = NO_VERSION;
  let pollCount = 0;
  let failureCount = 0;
  let timer = null;

  function listRegions() {
    return [...document.querySelectorAll("[data-live]")];
  }

  /** Whether replacing `region` would lose the focus, selected text or a checked box. */
  function isInUse(region) {
    const selection = getSelection();
    const hasSelectedText = !selection.isCollapsed && region.contains(selection.anchorNode);
    return hasSelectedText || region.querySelector(":focus-visible, input:checked") !== null;
  }

  /** Replace each region whose HTML in `responseText` has changed. Returns false if one was skipped. */
  function updateRegions(responseText) {
    const page = new DOMParser().parseFromString(responseText, "text/html");
    let isCurrent = true;
    for (const region of listRegions()) {
      const html = page.getElementById(region.id)?.outerHTML;
      if (!region.isConnected || !html || html === receivedHtmlById.get(region.id)) {
        continue;
      }
      const detail = { target: region, serverResponse: html };
      if (isInUse(region) || !htmx.trigger(region, "htmx:beforeSwap", detail)) {
        isCurrent = false;
        continue;
      }
      for (const nestedRegion of region.querySelectorAll("[data-live]")) {
        receivedHtmlById.delete(nestedRegion.id);
      }
      receivedHtmlById.set(region.id, html);
      htmx.swap(region, html, { swapStyle: "outerHTML", settleDelay: 0 }, { eventInfo: detail });
    }
    return isCurrent;
  }

  function schedulePoll() {
    clearTimeout(timer);
    timer = null;
    const intervalsMs = listRegions().map((region) => 1000 * region.dataset.live);
    if (intervalsMs.length > 0 && !document.hidden) {
      const delayMs = Math.min(...intervalsMs) * 2 ** failureCount;
      timer = setTimeout(sendPoll, Math.min(delayMs, MAX_RETRY_INTERVAL_MS));
    }
  }

  function sendPoll() {
    const [region] = listRegions();
    if (!region) {
      return;
    }
    pollCount += 1;
    const headers = { [VERSION_HEADER]: pollCount % MAX_VERSIONED_POLLS === 0 ? NO_VERSION : version };
    const request = htmx.ajax("GET", region.dataset.liveUrl, { source: poller, target: poller, swap: "none", headers });
    request.catch(() => {}); // handlePollResult receives every outcome
  }

  function handlePollResult({ detail: { xhr, successful } }) {
    failureCount = successful ? 0 : failureCount + 1;
    if (xhr.status === 200 && updateRegions(xhr.responseText)) {
      version = xhr.getResponseHeader(VERSION_HEADER) ?? NO_VERSION;
    }
    schedulePoll();
  }

  function describeFailure(xhr) {
    if (xhr.status === 0) {
      return "The server cannot be reached.";
    }
    const page = new DOMParser().parseFromString(xhr.responseText, "text/html");
    const message = page.querySelector("[data-error-message]")?.textContent.trim();
    return message || `The server answered with status ${xhr.status}.`;
  }

  function removeFailureNotice({ detail: { target, successful } }) {
    if (successful && noticesByTarget.has(target)) {
      noticesByTarget.get(target).remove();
      noticesByTarget.delete(target);
      target.classList.remove("outdated");
    }
  }

  function showFailureNotice({ detail: { target, xhr } }) {
    const notice = noticesByTarget.get(target) ?? document.createElement("p");
    noticesByTarget.set(target, notice);
    notice.className = "notice error";
    notice.setAttribute("role", "alert");
    if (target === poller) {
      notice.textContent = `This page may be out of date. ${describeFailure(xhr)} Trying again.`;
      document.querySelector("main").prepend(notice);
    } else {
      notice.textContent = `The request failed, so what follows is out of date. ${describeFailure(xhr)}`;
      target.classList.add("outdated");
      target.before(notice);
    }
  }

  for (const eventName of ["htmx:responseError", "htmx:sendError", "htmx:timeout"]) {
    document.addEventListener(eventName, showFailureNotice);
  }
  document.addEventListener("htmx:afterRequest", removeFailureNotice);
  document.addEventListener("visibilitychange", schedulePoll);
  // A region can also arrive in the response to another request.
  document.addEventListener("htmx:afterSettle", () => timer === null && schedulePoll());
  // Even a swap of "none" would remove the page's hx-preserve elements, such as its plots.
  poller.addEventListener("htmx:beforeSwap", ({ detail }) => (detail.shouldSwap = false));
  poller.addEventListener("htmx:afterRequest", handlePollResult);
  poller.hidden = true;
  poller.setAttribute("hx-sync", "this:drop");
  poller.setAttribute("hx-request", '{"timeout": 60000}');
  document.body.append(poller);
  for (const region of listRegions()) {
    receivedHtmlById.set(region.id, region.outerHTML);
  }
  schedulePoll();
})();
