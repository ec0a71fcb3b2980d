// The behavior of the Markdown editors and the table builder. An element opts in with a data attribute.

(() => {
  const COPIED_LABEL_MS = 1500;

  let hasUnsavedChanges = false;
  let groupMembers = []; // the inputs that follow the focused group heading

  /** data-insert-from="SELECT_ID" data-insert-into="TEXTAREA_ID": insert a paragraph at the cursor. */
  function insertSelectedLine({ target }) {
    if (!target.matches("[data-insert-from]")) {
      return;
    }
    const line = document.getElementById(target.dataset.insertFrom).value;
    const textarea = document.getElementById(target.dataset.insertInto);
    const lineEnd = textarea.value.indexOf("\n", textarea.selectionEnd);
    const index = lineEnd < 0 ? textarea.value.length : lineEnd;
    const isLineEmpty = index === 0 || textarea.value[index - 1] === "\n";
    textarea.setRangeText(`${isLineEmpty ? "" : "\n\n"}${line}\n`, index, index, "end");
    textarea.focus();
    textarea.dispatchEvent(new Event("input", { bubbles: true }));
  }

  /** data-copy-from="ID" on a button: copy that element's text, or select it without a clipboard. */
  async function copyText({ target }) {
    if (!target.matches("[data-copy-from]")) {
      return;
    }
    const source = document.getElementById(target.dataset.copyFrom);
    getSelection().selectAllChildren(source);
    if (!navigator.clipboard) {
      return; // a page that is served over plain HTTP has none
    }
    await navigator.clipboard.writeText(source.textContent.trim());
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), COPIED_LABEL_MS);
  }

  /** data-label-of="INPUT_ID": show that input's current value. */
  function updateLabels({ target }) {
    for (const element of document.querySelectorAll(`[data-label-of="${target.id}"]`)) {
      element.textContent = target.value;
    }
  }

  /** data-column-group on inputs: the first of a run of equal values renames the whole run. */
  function selectGroupMembers({ target }) {
    const inputs = [...document.querySelectorAll("[data-column-group]")];
    const index = inputs.indexOf(target);
    groupMembers = [];
    if (index < 0 || !target.value || inputs[index - 1]?.value === target.value) {
      return;
    }
    for (const input of inputs.slice(index + 1)) {
      if (input.value !== target.value) {
        break;
      }
      groupMembers.push(input);
    }
  }

  function renameGroupMembers({ target }) {
    if (target.matches("[data-column-group]")) {
      for (const input of groupMembers) {
        input.value = target.value;
      }
    }
  }

  /** data-warn-unsaved on a form: ask before leaving the page with changes that are not saved. */
  function recordChange({ target }) {
    hasUnsavedChanges ||= target.closest("[data-warn-unsaved]") !== null && target.name !== "";
  }

  document.addEventListener("click", insertSelectedLine);
  document.addEventListener("click", copyText);
  document.addEventListener("input", updateLabels);
  document.addEventListener("focusin", selectGroupMembers);
  document.addEventListener("input", renameGroupMembers);
  document.addEventListener("input", recordChange);
  document.addEventListener("htmx:beforeRequest", recordChange);
  document.addEventListener("submit", () => (hasUnsavedChanges = false));
  addEventListener("beforeunload", (event) => hasUnsavedChanges && event.preventDefault());
})();
