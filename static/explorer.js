// data-form-params="NAME ..." around links: keep those parameters of their URLs equal to the
// fields of the #query form. htmx replaces only the answer, so the rendered URLs become stale.

function updateLinksFromForm() {
  const fields = document.getElementById("query")?.elements;
  for (const link of document.querySelectorAll("[data-form-params] a")) {
    const url = new URL(link.href);
    for (const name of link.closest("[data-form-params]").dataset.formParams.split(" ")) {
      if (fields?.[name]?.value) {
        url.searchParams.set(name, fields[name].value);
      } else if (fields?.[name]) {
        url.searchParams.delete(name);
      }
    }
    link.href = url;
  }
}

document.addEventListener("input", updateLinksFromForm);
