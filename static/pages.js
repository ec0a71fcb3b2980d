// The behavior that htmx and plain HTML lack. An element opts in with a data attribute.

const REPEATED_SUBMISSION_MS = 3000;

/** data-confirm="MESSAGE" on a submit button: ask for confirmation before submitting. */
function confirmSubmission(event) {
  const message = event.submitter?.dataset.confirm;
  if (message && !confirm(message)) {
    event.preventDefault();
  }
}

/** data-submit-once on a form: ignore a submission that closely follows another. */
function ignoreRepeatedSubmission(event) {
  const form = event.target;
  if (event.defaultPrevented || !form.matches("[data-submit-once]")) {
    return;
  }
  if (event.timeStamp - form.dataset.submittedAt < REPEATED_SUBMISSION_MS) {
    event.preventDefault();
  } else {
    form.dataset.submittedAt = event.timeStamp;
  }
}

/** data-submit on a form control: submit its form when its value changes. */
function submitOnChange({ target }) {
  if (target.matches("[data-submit]")) {
    target.form.requestSubmit();
  }
}

/** data-link="ID" on a subword: on hover or focus, highlight all subwords with the same voken. */
function highlightLinkedSubwords({ target }) {
  const activeLinkId = target.closest?.("[data-link]")?.dataset.link;
  for (const subword of document.querySelectorAll("[data-link]")) {
    subword.classList.toggle("highlighted", subword.dataset.link === activeLinkId);
  }
}

/** On a narrow screen a row of tabs scrolls, and the current tab may be past its edge. */
function revealCurrentTab() {
  const tab = document.querySelector(".tabs > [aria-current]");
  if (tab) {
    const overflow = tab.getBoundingClientRect().right - tab.parentElement.getBoundingClientRect().right;
    tab.parentElement.scrollLeft += Math.max(0, overflow);
  }
}

document.addEventListener("DOMContentLoaded", revealCurrentTab);
document.addEventListener("submit", confirmSubmission);
document.addEventListener("submit", ignoreRepeatedSubmission);
document.addEventListener("change", submitOnChange);
document.addEventListener("mouseover", highlightLinkedSubwords);
document.addEventListener("focusin", highlightLinkedSubwords);
