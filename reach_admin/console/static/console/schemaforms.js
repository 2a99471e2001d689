// Rows that can be added and removed, and fields that depend on a choice, in forms made from a schema.
"use strict";
(() => {
  const showChosen = (root) => {
    for (const part of root.querySelectorAll("[data-when]")) {
      part.hidden = !part.dataset.is.split("|").includes(document.getElementById(part.dataset.when).value);
    }
  };
  const changed = (form) => form.dispatchEvent(new Event("change", { bubbles: true }));

  function addRow(button) {
    const list = button.dataset.rows, id = `n${Math.random().toString(36).slice(2, 10)}`;
    const row = document.getElementById(button.dataset.addRow).content.firstElementChild.cloneNode(true);
    for (const element of row.querySelectorAll("*")) {
      for (const { name, value } of element.attributes) {
        if (value.startsWith("@row@")) element.setAttribute(name, `${list}.${id}${value.slice(5)}`);
      }
    }
    Object.assign(row.firstElementChild, { name: list, value: id });
    button.parentElement.previousElementSibling.append(row);
    row.querySelector("input:not([type=hidden]), textarea, select")?.focus();
  }

  document.addEventListener("click", ({ target }) => {
    if (target.matches("[data-add-row]")) addRow(target);
    if (!target.matches("[data-remove-row]")) return;
    const { form } = target, row = target.closest(".entry");
    row.parentElement.nextElementSibling.firstElementChild.focus();
    row.remove();
    changed(form);
  });
  document.addEventListener("change", ({ target }) => target.matches(".schemaform select") && showChosen(target.form));
  document.addEventListener("input", ({ target }) => {
    for (let fold = target.closest(".schemaform details"); fold; fold = fold.parentElement.closest("details")) {
      fold.querySelector(":scope > summary > .gist")?.remove();
    }
  });
  // After going back, a browser restores the choices but not what they had uncovered.
  addEventListener("pageshow", () => {
    showChosen(document);
    document.querySelector(".schemaform [aria-invalid=true]")?.focus();
  });
})();
