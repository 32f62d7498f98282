// Behaviour that pages ask for with attributes:
//   data-load="URL"  is filled with what the URL answers
//   data-live        is replaced by its newer self (same id) for as long as that has the attribute too
//   data-key="k"     is clicked by that key, or focused if it is a field
//   data-row         is the link of its table row; j and k move between such links
//   data-submit      on a form, sends it when one of its selects changes
//   data-open="id"   opens that dialog, and data-close closes the one that it is in
"use strict";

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
      part.replaceChildren(...(await fetched(address)).body.childNodes);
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
    part.replaceWith(newer);
    if (focused) controls(newer).find((each) => each.isEqualNode(focused))?.focus({ preventScroll: true });
  }

  addEventListener("DOMContentLoaded", () => {
    all("[data-load]").forEach(load);
    setTimeout(refresh, 500);
    all("[data-submit] select").find((each) => each.name === sessionStorage.focus)?.focus();
    delete sessionStorage.focus;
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
