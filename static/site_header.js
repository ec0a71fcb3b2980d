// The site header: its menu, which is a <details>, and the inbox's unread count.

const UNREAD_COUNT_INTERVAL_MS = 30_000;

/** Close the menu when a click or the focus lands outside it. */
function closeMenuFromOutside({ target }) {
  const menu = document.querySelector(".site-menu[open]");
  if (menu && !menu.contains(target)) {
    menu.open = false;
  }
}

/** Close the menu on Escape, and return the focus to its button. */
function closeMenuOnEscape({ key }) {
  const menu = document.querySelector(".site-menu[open]");
  if (menu && key === "Escape") {
    menu.open = false;
    menu.querySelector("summary").focus();
  }
}

/** Not an htmx request, whose failure would add a notice, and whose redirect would reload a form. */
async function refreshUnreadCount() {
  const badge = document.querySelector("[data-unread-url]");
  if (!badge || document.hidden) {
    return;
  }
  const response = await fetch(badge.dataset.unreadUrl, { redirect: "manual" }).catch(() => null);
  if (response?.ok) {
    badge.innerHTML = await response.text();
  }
}

setInterval(refreshUnreadCount, UNREAD_COUNT_INTERVAL_MS);
document.addEventListener("visibilitychange", refreshUnreadCount);
document.addEventListener("click", closeMenuFromOutside);
document.addEventListener("focusin", closeMenuFromOutside);
document.addEventListener("keydown", closeMenuOnEscape);
