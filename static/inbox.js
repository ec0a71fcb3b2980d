// The inbox's keyboard shortcuts.

const ROW_OFFSETS_BY_KEY = { j: 1, k: -1 };

/** J and K move the focus between notifications, and U toggles whether the focused one is read. */
function handleInboxKey(event) {
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (hasModifier || event.target.matches("input, textarea, select")) {
    return;
  }
  const key = event.key.toLowerCase();
  const rows = [...document.querySelectorAll("#inbox .feed > li")];
  const row = document.activeElement.closest(".feed > li");
  if (key === "u") {
    row?.querySelector("button").click();
  } else if (key in ROW_OFFSETS_BY_KEY) {
    const nextRow = row ? rows[rows.indexOf(row) + ROW_OFFSETS_BY_KEY[key]] : rows[0];
    nextRow?.querySelector(".feed-link").focus();
  }
}

document.addEventListener("keydown", handleInboxKey);
// After U, the page loads again with that notification as its fragment.
addEventListener("load", () => document.querySelector(".feed > li:target .feed-link")?.focus());
