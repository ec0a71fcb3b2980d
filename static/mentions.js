// Suggests usernames after "@" in a field with data-mentions. Ctrl+Enter submits its form.

const MAX_SUGGESTIONS = 6;
const PARTIAL_MENTION = /(?<![\w/])@([^\s@]*)$/;

function findPartialMention(field) {
  return field.value.slice(0, field.selectionStart).match(PARTIAL_MENTION)?.[1];
}

function removeSuggestions() {
  document.querySelector(".mention-suggestions")?.remove();
}

function insertMention(field, username) {
  const start = field.selectionStart - findPartialMention(field).length;
  field.setRangeText(`${username} `, start, field.selectionStart, "end");
  field.focus();
  removeSuggestions();
}

/** Show the matching usernames as buttons, which follow the field in the tab order. */
function suggestUsernames({ target: field }) {
  if (!field.matches("[data-mentions]")) {
    return;
  }
  removeSuggestions();
  const prefix = findPartialMention(field)?.toLowerCase();
  if (prefix === undefined) {
    return;
  }
  const usernames = JSON.parse(document.getElementById("usernames").textContent);
  const matches = usernames.filter((username) => username.toLowerCase().startsWith(prefix));
  const suggestions = document.createElement("div");
  suggestions.className = "mention-suggestions";
  for (const username of matches.slice(0, MAX_SUGGESTIONS)) {
    const button = document.createElement("button");
    button.type = "button";
    button.textContent = `@${username}`;
    button.addEventListener("click", () => insertMention(field, username));
    suggestions.append(button);
  }
  field.after(suggestions);
}

function handleCommentKey(event) {
  if (!event.target.matches("[data-mentions]")) {
    return;
  }
  if (event.key === "Escape") {
    removeSuggestions();
  } else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.target.form.requestSubmit();
  }
}

document.addEventListener("input", suggestUsernames);
document.addEventListener("keydown", handleCommentKey);
