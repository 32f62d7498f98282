// Behaviour that pages ask for with attributes:
//   data-load="URL"  is filled with what the URL answers
//   data-live        is replaced by its newer self (same id) for as long as that has the attribute too
//   data-key="k"     is clicked by that key, or focused if it is a field
//   data-row         is the link of its table row; j and k move between such links
//   data-submit      on a form, sends it when one of its selects changes
//   data-open="id"   opens that dialog, and data-close closes the one that it is in
"use strict";

// A click is lost if its button moves or is replaced between the press and the release, so changes to the page await this.
const unpressed = (() => {
  let waiting = null;
  const press = () => (waiting ??= []);
  // The click comes straight after the release.
  const release = () => setTimeout(() => {
    waiting?.forEach((resume) => resume());
    waiting = null;
  });
  // A select's list swallows the release.
  const pressing = ({ button, target }) => button === 0 && !target.closest("select") && press();
  for (const type of ["pointerdown", "mousedown"]) addEventListener(type, pressing, true);
  for (const type of ["pointerup", "mouseup", "pointercancel", "dragend", "contextmenu", "keyup"]) addEventListener(type, release, true);
  addEventListener("keydown", ({ key, target }) => key === " " && target.matches("button, summary") && press(), true);
  addEventListener("blur", release);
  return () => waiting && new Promise((resume) => waiting.push(resume));
})();

(() => {
  const root = document.documentElement;
  const all = (selector) => [...document.querySelectorAll(selector)];
  // This runs before the first paint, so that the other theme never flashes.
  if (localStorage.theme) root.dataset.theme = localStorage.theme;

  function switchTheme() {
    const now = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
    localStorage.theme = root.dataset.theme = now === "dark" ? "light" : "dark";
  }

  async function fetched(address) {
    const response = await fetch(address);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) return page;
    throw new Error(page.querySelector("[role=alert]")?.textContent ?? "Reload the page to try again.");
  }

  function notice(text) {
    return Object.assign(document.createElement("p"), { className: "notice bad", role: "alert", textContent: text });
  }

  async function load(part) {
    const address = part.dataset.load;
    delete part.dataset.load;
    try {
      const page = await fetched(address);
      await unpressed();
      part.replaceChildren(...page.body.childNodes);
    } catch (error) {
      part.replaceChildren(notice(`This part could not be loaded. ${error.message}`));
    }
  }

  async function refresh() {
    const live = all("[data-live]");
    const lost = document.getElementById("lost");
    if (live.length && !document.hidden) {
      try {
        const page = await fetched(live[0].dataset.live || location.href);
        await unpressed();
        lost?.remove();
        for (const part of live) replace(part, page.getElementById(part.id));
        all("[data-load]").forEach(load);
      } catch {
        const text = "Progress is not arriving from the server. Still trying; reload the page if this lasts.";
        if (!lost) live[0].before(Object.assign(notice(text), { id: "lost" }));
      }
    }
    if (live.length) setTimeout(refresh, 1000);
  }

  function replace(part, newer) {
    if (!newer) return part.removeAttribute("data-live");
    if (part.querySelector("dialog[open]")) return;
    const controls = (within) => [...within.querySelectorAll("a, button, summary")];
    const focused = controls(part).includes(document.activeElement) && document.activeElement;
    // A form that is still there stays the same form, so that a second click on it is a repeat of the first.
    const meaning = (form) => `${form.getAttribute("action")} ${form.textContent}`;
    const known = new Map([...part.querySelectorAll("[name=once]")].map((once) => [meaning(once.form), once.value]));
    for (const once of newer.querySelectorAll("[name=once]")) once.value = known.get(meaning(once.form)) ?? once.value;
    part.replaceWith(newer);
    if (focused) controls(newer).find((each) => each.isEqualNode(focused))?.focus({ preventScroll: true });
  }

  addEventListener("DOMContentLoaded", () => {
    all("[data-load]").forEach(load);
    setTimeout(refresh, 500);
    all("[data-submit] select").find((each) => each.name === sessionStorage.focus)?.focus();
    delete sessionStorage.focus;
  });

  // A page that the browser kept for Back is like one that it loaded again: its forms are new.
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted) for (const once of all("[name=once]")) once.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
  });

  let byKeyboard = false;
  for (const type of ["keydown", "pointerdown"]) addEventListener(type, () => (byKeyboard = type === "keydown"));

  addEventListener("click", ({ target }) => {
    const opener = target.closest("[data-open]");
    if (opener) document.getElementById(opener.dataset.open).showModal();
    else if (target.closest("[data-close]")) target.closest("dialog").close();
    else if (target.closest("[data-switch-theme]")) switchTheme();
    else if (target.closest("[data-back]")) history.back();
    else if (!target.closest("a, button, input, select, label, summary, dialog") && getSelection().isCollapsed) {
      target.closest("tr")?.querySelector("[data-row]")?.click();
    }
  });

  addEventListener("change", ({ target }) => {
    if (!target.matches("[data-submit] select")) return;
    // Arrow keys change a select, so the next page gives it the focus back.
    if (byKeyboard) sessionStorage.focus = target.name;
    target.form.requestSubmit();
  });

  // Empty fields would only clutter the address.
  addEventListener("formdata", ({ target, formData }) => {
    if (target.getAttribute("method") === "post") return;
    for (const name of [...formData.keys()]) if (!formData.getAll(name).some(Boolean)) formData.delete(name);
  }, true);

  addEventListener("keydown", (event) => {
    const typing = event.target.closest("input, textarea, select, dialog");
    if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
    const bound = all("[data-key]").find((each) => each.dataset.key === event.key);
    const step = { j: 1, k: -1 }[event.key];
    if (bound) {
      event.preventDefault();
      if (bound.matches("input")) bound.focus();
      else if (!event.repeat) bound.click();
    } else if (step) {
      const rows = all("[data-row]");
      rows[Math.max(rows.indexOf(document.activeElement) + step, 0)]?.focus();
    }
  });
})();
