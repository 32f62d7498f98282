// Behaviour that the set-up pages ask for with attributes:
//   data-swap="ids"   on a button, sends its form in the background and takes those parts from the answer;
//                     data-busy is shown meanwhile, and data-auto presses it on each "change", or from "load" on
//   data-cancel       beside data-busy, offers to cancel the request, and is shown if that is done
//   data-shape        on such a part, leaves it alone for as long as the answer's has the same value
//   data-reveal="id"  on such a part, opens those details
//   data-copy="id"    copies that field's text
//   data-once         marks an answer that a reload must not ask for again
"use strict";

(() => {
  const byId = (id) => document.getElementById(id);
  const paragraph = (className, role, textContent) =>
    Object.assign(document.createElement("p"), { className, role, textContent });
  let latest = 0;
  let asking = null;
  let pending = null;

  async function answer(address, form, fields, signal) {
    // A browser refuses to read a file that has changed since it was chosen, and fetch does not say that this is why.
    for (const [name, file] of fields) {
      if (!file.name) continue;
      await file.slice(0, 1).arrayBuffer().catch(() => {
        form.elements[name].value = "";
        throw new Error(`${file.name} has changed or moved since you chose it. Choose it again.`);
      });
    }
    const body = form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
    const response = await fetch(address, { method: "POST", body, signal });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) return page;
    if (response.status === 401) throw new Error("The session of this page has ended. Reload it to go on.");
    throw new Error(page.querySelector("[role=alert]")?.textContent ?? "The server failed. Try again.");
  }

  function replace(part, newer) {
    if ("shape" in part.dataset) {
      if (part.dataset.shape === newer.dataset.shape) return;
      // The user may have typed on while the answer was on its way.
      for (const field of newer.querySelectorAll("[name*='.']")) {
        field.value = part.querySelector(`[name="${CSS.escape(field.name)}"]`)?.value ?? field.value;
      }
    }
    const focused = part.contains(document.activeElement) && document.activeElement.name;
    part.replaceWith(newer);
    if (focused) newer.querySelector(`[name="${CSS.escape(focused)}"]`)?.focus();
    if (newer.dataset.reveal) byId(newer.dataset.reveal).open = true;
    newer.querySelectorAll("[data-auto=load]").forEach(swap);
  }

  async function swap(button) {
    const { form } = button;
    const address = button.getAttribute("formaction") ?? form.getAttribute("action");
    const fields = new FormData(form, button);
    // These requests keep nothing, and each press wants a fresh answer, unless the same one is still on its way.
    fields.delete("once");
    const texts = [...fields].map(([name, value]) => [name, value.name ?? value, value.name && value.lastModified]);
    const request = JSON.stringify([address, texts]);
    if (request === pending) return;
    pending = request;
    const turn = ++latest;
    const ids = button.dataset.swap.split(" ");
    const outcome = byId(ids.at(-1));
    // The server gives up a preview whose request is aborted, so one that is outdated costs no more.
    asking?.abort();
    const own = (asking = "cancel" in button.dataset ? new AbortController() : null);
    const asked = answer(address, form, fields, own?.signal).then((page) => ({ page }), (error) => ({ error }));
    // What is on show is about to be replaced, so it must not be acted on.
    outcome.querySelectorAll("button").forEach((each) => (each.disabled = true));
    await unpressed();
    if (turn === latest) showWaiting(outcome, button, own);
    const { page, error } = await asked;
    await unpressed();
    if (turn !== latest) return;
    pending = null;
    if (page) return ids.forEach((id) => replace(byId(id), page.getElementById(id)));
    delete outcome.dataset.waiting;
    if (own?.signal.aborted) return outcome.replaceChildren(paragraph("notice", "status", button.dataset.cancel));
    const reason = error instanceof TypeError ? "The server did not answer. Try again." : error.message;
    outcome.replaceChildren(paragraph("notice bad", "alert", reason));
  }

  function showWaiting(outcome, button, asking) {
    outcome.dataset.waiting = "";
    outcome.querySelector(".loading")?.remove();
    if (button.dataset.busy) outcome.prepend(paragraph("loading", "status", button.dataset.busy));
    if (!asking) return;
    const cancel = Object.assign(document.createElement("button"), { type: "button", textContent: "Cancel" });
    cancel.addEventListener("click", () => asking.abort());
    outcome.querySelector(".loading").append(" ", cancel);
  }

  addEventListener("submit", (event) => {
    if (!event.submitter?.dataset.swap) return;
    event.preventDefault();
    swap(event.submitter);
  });

  addEventListener("change", ({ target }) => {
    const button = target.form?.querySelector("[data-auto]");
    if (button && !button.disabled && (button.formNoValidate || target.form.checkValidity())) swap(button);
  });

  addEventListener("click", async ({ target }) => {
    if (!target.dataset.copy) return;
    const field = byId(target.dataset.copy);
    field.select();
    // There is no clipboard on plain HTTP.
    const copied = await navigator.clipboard?.writeText(field.value).then(() => true, () => false);
    target.textContent = copied ? "Copied" : "Press Ctrl+C";
  });

  if (document.querySelector("[data-once]")) history.replaceState(null, "", location.href);
  document.querySelector("form [role=alert]")?.scrollIntoView({ block: "center" });
  document.querySelectorAll("[data-auto=load]").forEach(swap);
})();
