// data-log on the log of a polled page: while it is scrolled away from its end, it keeps its text
// and position. The server sends only the log's tail, so new text would shift the visible lines.

(() => {
  // The log's flex direction is reversed: scrollTop is 0 at its end, and negative above.
  const END_TOLERANCE_PX = 4;

  let heldView = null; // {log, text, scrollTop} during a swap, if the log is not at its end
  let latestText = null; // the text that the held view has replaced

  function findLog() {
    return document.querySelector("[data-log]");
  }

  function isAtEnd(log) {
    return log.scrollTop > -END_TOLERANCE_PX;
  }

  function recordView() {
    const log = findLog();
    heldView = log && !isAtEnd(log) ? { log, text: log.textContent, scrollTop: log.scrollTop } : null;
  }

  function restoreView() {
    const log = findLog();
    if (log && heldView && log !== heldView.log) {
      latestText = log.textContent;
      log.textContent = heldView.text;
      log.scrollTop = heldView.scrollTop;
    }
    heldView = null;
  }

  function showLatestTextAtEnd({ target }) {
    if (target === findLog() && latestText !== null && isAtEnd(target)) {
      target.textContent = latestText;
      latestText = null;
    }
  }

  document.addEventListener("htmx:beforeSwap", recordView);
  document.addEventListener("htmx:afterSwap", restoreView);
  document.addEventListener("scroll", showLatestTextAtEnd, { capture: true });
})();
