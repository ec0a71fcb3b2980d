// The launch page. Its steps are sections of one form, so changing the step loses no input.

const launchForm = document.getElementById("launch-form");
const stepSections = [...launchForm.querySelectorAll("[data-step]")];
const stepInput = launchForm.querySelector("input[name=step]");
const stepLinks = launchForm.querySelectorAll(".launch-steps a");

/** Show the step that the URL's fragment names, or else the first. */
function showStep() {
  const section =
    stepSections.find(({ dataset }) => `#${dataset.step}` === location.hash) ?? stepSections[0];
  stepInput.value = section.dataset.step;
  for (const otherSection of stepSections) {
    otherSection.hidden = otherSection !== section;
  }
  for (const link of stepLinks) {
    link.ariaCurrent = link.hash === `#${stepInput.value}` ? "step" : null;
  }
  return section;
}

function enterStep() {
  showStep().querySelector("h2").focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** Return the control of the field that an error names, or undefined if there is none. */
function findControl(fieldName) {
  if (fieldName === "sweep" || fieldName.startsWith("sweep.")) {
    const settingName = fieldName.slice("sweep.".length);
    const nameInputs = [...launchForm.querySelectorAll("[name=sweep-name]")];
    return nameInputs.findLast((input) => input.value.trim() === settingName)?.nextElementSibling;
  }
  return [...launchForm.elements].find((control) => fieldName && control.name === fieldName);
}

function expandAncestors(control) {
  for (let element = control; element !== launchForm; element = element.parentElement) {
    if (element.matches("details")) {
      element.open = true;
    }
  }
}

function markStepsWithErrors() {
  for (const link of stepLinks) {
    const problem = launchForm.querySelector(`[data-problem-step="${link.hash.slice(1)}"]`);
    link.toggleAttribute("data-has-errors", problem !== null);
  }
}

/** Replace the errors beside the fields with those that the summary now lists. */
function updateFieldErrors() {
  launchForm.querySelectorAll(".errorlist").forEach((list) => list.remove());
  launchForm.querySelectorAll("[aria-invalid]").forEach((control) => (control.ariaInvalid = null));
  for (const problem of launchForm.querySelectorAll("[data-problem]")) {
    const control = findControl(problem.dataset.problem);
    if (!control) {
      continue;
    }
    const list = document.createElement("ul");
    list.className = "errorlist";
    list.appendChild(document.createElement("li")).append(problem.lastElementChild.cloneNode(true));
    (control.closest("fieldset") ?? control).after(list);
    control.ariaInvalid = "true";
    expandAncestors(control);
  }
  markStepsWithErrors();
}

/** A link in the summary opens its error's step and focuses the field. */
function focusProblemField(event) {
  const link = event.target.closest("[data-problem] a");
  const control = link && findControl(link.parentElement.dataset.problem);
  if (control) {
    event.preventDefault();
    history.pushState(null, "", link.hash);
    showStep();
    expandAncestors(control);
    control.focus();
  }
}

/** data-remove on a button: remove its task, and validate the form again. */
function removeCollectionMember({ target }) {
  if (target.matches("[data-remove]")) {
    target.closest(".task").remove();
    htmx.trigger(launchForm, "change");
  }
}

/** The Enter key validates without reloading the page, unless it adds a task. */
function validateInPlace(event) {
  if (event.submitter?.matches("[data-validate]") && !document.activeElement.closest(".new-task")) {
    event.preventDefault();
    htmx.trigger(launchForm, "change");
  }
}

if (launchForm.matches("[data-submitted]")) {
  history.replaceState(null, "", `#${stepInput.value}`); // the server has chosen the step
}
showStep().querySelector("[aria-invalid]")?.focus();
markStepsWithErrors();

addEventListener("hashchange", enterStep);
launchForm.addEventListener("click", focusProblemField);
launchForm.addEventListener("click", removeCollectionMember);
launchForm.addEventListener("submit", validateInPlace);
launchForm.addEventListener("htmx:afterSwap", updateFieldErrors);
