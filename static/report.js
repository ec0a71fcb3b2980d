// Keeps a live report's sections expanded when a poll replaces them.

(() => {
  const openSectionIds = new Set();

  function recordToggle({ target }) {
    if (target.id && target.open) {
      openSectionIds.add(target.id);
    } else {
      openSectionIds.delete(target.id);
    }
  }

  function restoreOpenSections() {
    for (const id of openSectionIds) {
      document.getElementById(id)?.setAttribute("open", "");
    }
  }

  document.addEventListener("toggle", recordToggle, { capture: true }); // it does not bubble
  document.addEventListener("htmx:afterSwap", restoreOpenSections);
})();
