// Forms made from a schema: rows, fields that depend on a choice, parts fetched when opened, and drilling in.
"use strict";
(() => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const made = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const CONTROLS = "input:not([type=hidden]), textarea, select";

  // Parts

  async function load(part) {
    part.ariaBusy = "true";
    const reply = await fetch(location.href, { headers: { "X-Form-Part": part.dataset.part } }).catch(() => null);
    const page = new DOMParser().parseFromString(reply?.ok ? await reply.text() : "", "text/html");
    const sent = page.getElementById("asked-part");
    part.ariaBusy = null;
    if (!sent) {
      const text = "That part could not be opened. Someone may have changed this, or you are signed out.";
      document.dispatchEvent(new CustomEvent("toast", { detail: { text, level: "error" } }));
      return;
    }
    part.replaceChildren(...sent.childNodes);
    refresh();
    // Where nothing lies deeper, the limits are what one came for.
    if (part.matches(".drill > *") && !part.querySelector(":scope > [data-when]:not([hidden])")) part.querySelector(":scope > details").open = true;
  }

  function refresh() {
    for (const part of all("[data-when]")) {
      part.hidden = !part.dataset.is.split("|").includes(document.getElementById(part.dataset.when).value);
    }
    for (const part of all("[data-part]:empty:not([aria-busy])")) {
      if (!part.closest("[hidden], details:not([open])")) load(part);
    }
  }

  // Drilling in. Everything stays in the one form, and only what is shown changes.

  const partOf = (drill) => drill.lastElementChild.dataset.part;
  const drillsAround = (element) => {
    const drill = element?.closest(".drill");
    return drill ? [...drillsAround(drill.parentElement), drill] : [];
  };

  function nameOf(drill) {
    const row = drill.closest(".entry"), name = row.querySelector(":scope > * > .sentence [name$='.name']");
    return name ? name.value || "New field" : `Shape ${[...row.parentElement.children].indexOf(row) + 1}`;
  }

  function show(drill) {
    const way = drillsAround(drill), left = document.querySelector(".entered > .drill");
    for (const one of all(".entered, .around")) one.classList.remove("entered", "around");
    for (const one of all(".drill")) one.open = way.includes(one);
    document.querySelector(".trail")?.remove();
    if (drill) {
      drill.parentElement.classList.add("entered");
      for (let one = drill.parentElement; !one.matches(".schemaform"); ) {
        (one = one.parentElement).classList.add("around");
        if (one.matches("details")) one.open = true;
      }
      const trail = made("nav", { className: "trail", ariaLabel: "Where you are in this form", tabIndex: -1 });
      for (const step of [null, ...way.slice(0, -1)]) {
        const textContent = step ? nameOf(step) : drill.closest("form").dataset.title;
        trail.append(made("button", { type: "button", textContent, onclick: () => enter(step) }));
      }
      trail.append(made("strong", { textContent: nameOf(drill) }));
      trail.append(made("button", { type: "button", className: "button small", textContent: "Back", onclick: () => enter(way.at(-2)) }));
      drill.parentElement.prepend(trail);
      trail.focus();
    }
    if (left && !way.includes(left)) drillsAround(left)[way.length]?.firstElementChild.focus();
    refresh();
  }

  function enter(drill) {
    history.pushState({ part: drill && partOf(drill) }, "");
    show(drill);
  }
  addEventListener("popstate", ({ state }) => show(all(".drill").find((one) => partOf(one) === state?.part)));

  // Rows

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
    row.querySelector(CONTROLS)?.focus();
    refresh();
    return row;
  }

  function removeRow(button) {
    const row = button.closest(".entry"), list = row.parentElement;
    list.nextElementSibling.firstElementChild.focus();
    row.remove();
    list.dispatchEvent(new Event("change", { bubbles: true }));
  }

  // Named shapes: those of the same schema are suggested, and each is one click from where it is used.

  const addsNamedShapes = (input) => document.querySelector(`[data-rows="${input.name.split(".", 2).join(".")}.more.%24defs"]`);
  const shapeNames = (input) => all(":scope > .entry > * > .sentence [name$='.name']", addsNamedShapes(input).parentElement.previousElementSibling);

  document.addEventListener("focusin", ({ target }) => {
    if (!target.matches?.("[data-names-a-shape]")) return;
    const list = document.getElementById("shape-names") ?? document.body.appendChild(made("datalist", { id: "shape-names" }));
    list.replaceChildren(...shapeNames(target).map(({ value }) => made("option", { value })));
    target.setAttribute("list", list.id);
  });

  function openNamedShape(input) {
    const value = input.value.trim();
    if (!value) return input.focus();
    const name = shapeNames(input).find((one) => one.value.trim() === value)
      ?? Object.assign(addRow(addsNamedShapes(input)).querySelector(CONTROLS), { value });
    enter(name.closest(".entry").querySelector(".drill"));
  }

  // Events

  document.addEventListener("click", (event) => {
    const { target } = event, summary = target.closest(".drill > summary");
    if (target.matches("[data-add-row]")) addRow(target);
    if (target.matches("[data-remove-row]")) removeRow(target);
    if (target.matches("[data-open-shape]")) openNamedShape(target.previousElementSibling);
    if (!summary) return;
    event.preventDefault();
    enter(summary.parentElement);
  });
  document.addEventListener("toggle", ({ target }) => target.open && target.matches(".schemaform :not(.drill)") && refresh(), true);

  // Leaving asks first while a stored thing has edits that are not saved.
  let unsaved = null;
  function edited({ target }) {
    if (!target.closest(".schemaform, .treatment")) return;
    unsaved = target.closest("form:has([name=revision])");
    for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) {
      fold.querySelector(":scope > summary > .gist")?.remove();
      if (fold.matches(".drill")) fold.firstElementChild.append(made("span", { className: "gist", textContent: "edited" }));
    }
    if (target.matches("select")) refresh();
  }
  document.addEventListener("input", edited);
  document.addEventListener("change", edited);
  document.addEventListener("submit", ({ target }) => { if (target === unsaved) unsaved = null; });
  addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

  // After going back, a browser restores the choices but not what they had uncovered.
  addEventListener("pageshow", () => {
    const error = document.querySelector(".schemaform .error");
    unsaved = document.querySelector("form:has([name=revision]):has(.schemaform > .notice)");
    show(error?.closest(".drill"));
    error?.scrollIntoView({ block: "center" });
    error?.closest(".field")?.querySelector(CONTROLS)?.focus();
  });
})();
