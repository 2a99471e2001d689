// Behaviours that pages ask for with data attributes. The content security policy allows no inline script.
"use strict";
(() => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const on = (type, selector, handle, options) =>
    document.addEventListener(type, (event) => {
      const element = event.target.closest?.(selector);
      if (element) handle(element, event);
    }, options);

  // Times

  const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
  const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
  const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
  const thisYear = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", ...clock });
  const anyYear = new Intl.DateTimeFormat(undefined, { year: "numeric", month: "short", day: "numeric", ...clock });

  function timeInWords({ dateTime, dataset }) {
    const moment = new Date(dateTime), now = new Date();
    if (dataset.time !== "relative") return (moment.getFullYear() === now.getFullYear() ? thisYear : anyYear).format(moment);
    const seconds = (moment - now) / 1000;
    const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
    if (!unit) return seconds > 5 ? "in under a minute" : "just now";
    return relative.format(Math.round(seconds / size), unit);
  }

  function refresh() {
    for (const time of all("time[data-time]")) {
      const words = timeInWords(time);
      if (time.textContent !== words) time.textContent = words;
    }
    for (const bar of all("[data-width]")) {
      bar.style.left = `${bar.dataset.left ?? 0}%`;
      bar.style.width = `${bar.dataset.width}%`;
    }
    // A keyboard can scroll only what it can focus.
    for (const area of all(".scroll")) if (area.scrollWidth > area.clientWidth || area.scrollHeight > area.clientHeight) area.tabIndex = 0;
    for (const toast of all(".toast:not(.error, .warning, [data-leaving])")) {
      toast.dataset.leaving = setTimeout(() => toast.remove(), 6000);
    }
    showChoices();
  }

  function showChoices() {
    for (const element of all("[data-show-when]")) {
      const [name, values] = element.dataset.showWhen.split("=");
      const chosen = new FormData(element.closest("form")).getAll(name);
      element.hidden = !chosen.some((value) => values === undefined || values.split("|").includes(value));
    }
    for (const counter of all("[data-count]")) {
      counter.textContent = new FormData(counter.closest("form")).getAll(counter.dataset.count).length;
    }
  }

  function toast(text, level) {
    const element = Object.assign(document.createElement("div"), { className: `toast ${level}` });
    const close = Object.assign(document.createElement("button"), { className: "button small quiet", textContent: "×", ariaLabel: "Dismiss" });
    close.dataset.dismiss = "";
    element.append(Object.assign(document.createElement("span"), { textContent: text }), close);
    document.getElementById("toasts").replaceChildren(element);
    refresh();
  }

  // Clicks and forms

  on("click", "[data-copy]", async (button) => {
    const text = button.dataset.copy;
    if (navigator.clipboard) await navigator.clipboard.writeText(text);
    else {
      // Browsers offer the clipboard API only over HTTPS and on loopback.
      document.addEventListener("copy", (event) => { event.clipboardData.setData("text/plain", text); event.preventDefault(); }, { once: true });
      document.execCommand("copy");
    }
    toast("Copied.", "success");
  });
  on("click", "[data-dismiss]", (button) => button.closest(".toast, .notice").remove());
  on("click", "[data-back]", () => history.back());
  on("click", "[data-open]", (button) => document.getElementById(button.dataset.open).showModal());
  on("click", "[data-close]", (button) => button.closest("dialog").close());
  on("click", "[data-row]", (row, event) => {
    if (!event.target.closest("a, button, input, label, select, summary") && getSelection().isCollapsed) row.querySelector("a[href]")?.click();
  });
  on("change", "[data-check-all]", (box) => {
    for (const other of box.form.elements) {
      if (other.name === box.dataset.checkAll && !other.disabled && !other.closest("[hidden]")) other.checked = box.checked;
    }
  });
  on("change", "[data-submit]", (_, event) => event.target.form.requestSubmit());
  on("input", "[data-filter]", (input) => {
    const sought = input.value.trim().toLowerCase();
    for (const row of all(input.dataset.filter)) row.hidden = !row.textContent.toLowerCase().includes(sought);
  });
  document.addEventListener("change", showChoices);

  function ask(question, label, proceed) {
    const dialog = document.getElementById("confirm");
    dialog.querySelector("p").textContent = question;
    dialog.querySelector("[value=yes]").textContent = label || "Confirm";
    dialog.returnValue = "";
    dialog.addEventListener("close", () => dialog.returnValue && proceed(), { once: true });
    dialog.showModal();
  }

  let confirmed = false;
  on("submit", "form", (form, event) => {
    const { submitter } = event, question = submitter?.dataset.confirm ?? form.dataset.confirm;
    if (!question || confirmed) return;
    event.preventDefault();
    event.stopPropagation();
    ask(question, submitter?.firstChild?.textContent.trim(), () => {
      confirmed = true;
      form.requestSubmit(submitter);
      confirmed = false;
    });
  }, { capture: true });

  // Keys

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || document.querySelector("dialog[open]")) return;
    if (event.target.matches("textarea, select, input:not([type=checkbox], [type=radio])")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    const rows = all("[data-row]").filter((row) => !row.hidden), row = event.target.closest("[data-row]");
    const step = { j: 1, k: -1 }[event.key];
    if (step && rows.length) return rows[row ? rows.indexOf(row) + step : 0]?.querySelector("a[href]").focus();
    const selector = `[data-key="${CSS.escape(event.key)}"]`;
    const target = row?.querySelector(selector) ?? all(selector).find((one) => !one.closest("[data-row]") && one.checkVisibility());
    if (!target || event.repeat) return;
    event.preventDefault();
    // One stray key must not submit anything: such a button takes the focus, and Enter presses it.
    if (target.matches("textarea, input:not([type=checkbox]), form button:not([type=button], [data-confirm])")) target.focus();
    else target.click();
  });

  // htmx

  const onHtmx = (name, handle) => document.addEventListener(`htmx:${name}`, (event) => event.detail.ctx && handle(event.detail.ctx, event));
  const isPoll = (ctx) => ctx.sourceElement.hasAttribute("data-live");
  const setOffline = (offline) => document.getElementById("offline")?.toggleAttribute("hidden", !offline);

  onHtmx("before:request", (ctx, event) => {
    // What someone is being asked to confirm must not change behind the question.
    if (isPoll(ctx) && (document.hidden || document.querySelector("dialog[open]"))) event.preventDefault();
  });
  onHtmx("after:request", (ctx, event) => {
    const { status, headers } = ctx.response, worded = headers.get("Content-Type")?.startsWith("text/plain");
    const isForm = [409, 422].includes(status) && !worded;
    if (isPoll(ctx)) setOffline(status >= 500);
    if (status < 400 || isForm) {
      // A request that waited its turn still points at the element that the one before it replaced.
      if (!ctx.target.isConnected) ctx.target = document.getElementById(ctx.target.id) ?? ctx.target;
      return;
    }
    event.preventDefault();
    if (!isPoll(ctx)) toast(worded ? ctx.text : `That did not work (HTTP ${status}). Reload the page and try again.`, "error");
  });
  onHtmx("error", (ctx) => {
    if (ctx.text !== undefined) return; // The gateway answered, and the swap failed.
    if (isPoll(ctx)) setOffline(true);
    else toast("The gateway is not answering.", "error");
  });
  onHtmx("after:swap", refresh);
  document.addEventListener("toast", ({ detail }) => toast(detail.text, detail.level));

  // Filters live in the URL. htmx's own history claims the current entry at every poll, so Back inside a form would reload it and lose the edits.
  let shownFilters = location.search;
  onHtmx("after:swap", ({ push, replace, response }) => {
    if (!push && !replace) return;
    history[push ? "pushState" : "replaceState"](null, "", response.raw.url);
    shownFilters = location.search;
  });
  addEventListener("popstate", () => location.search === shownFilters || location.reload());

  setInterval(refresh, 20000);
  refresh();
})();
