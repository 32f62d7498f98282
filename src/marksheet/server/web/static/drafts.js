// What is typed into a form of class "editor" is kept in this tab until it is saved, and is put back when the form is
// opened again. The hidden fields go with it, so a draft is saved against the version that it began from.
// The script's data-user is who is signed in, and data-sent marks a page that answers a form and so shows its text.
"use strict";

(() => {
  const { user, sent } = document.currentScript.dataset;
  const form = document.querySelector("form.editor");
  const stored = sessionStorage;
  const nameOf = (each) => `draft ${each.getAttribute("action")}`;

  // A page that the browser kept whole for Back must not outlast its user.
  addEventListener("pageshow", ({ persisted }) => {
    if (!persisted) return;
    delete stored.saving;
    if (!user || stored.present === user) return;
    document.body.replaceChildren();
    location.replace(location.pathname + location.search);
  });

  // Only a form that was taken is answered with a redirect.
  const [arrival] = performance.getEntriesByType("navigation");
  if (stored.saving && user && arrival.redirectCount) stored.removeItem(stored.saving);
  delete stored.saving;
  stored.present = user;
  if (!user) return;
  if (stored.owner !== user) for (const name of Object.keys(stored)) if (name.startsWith("draft ")) delete stored[name];
  stored.owner = user;
  if (!form) return;

  const fields = () => [...new FormData(form)].filter(([name]) => name !== "csrf" && name !== "once");
  let typed = sent !== undefined;

  function keep() {
    if (!typed || stored.owner !== user) return;
    try {
      stored[nameOf(form)] = JSON.stringify(fields());
    } catch {
      // Past the browser's quota, an older draft must not come back in this one's place.
      delete stored[nameOf(form)];
    }
  }

  function restore(draft) {
    const ticks = (field) => field.type === "checkbox" || field.type === "radio";
    for (const field of [...form.elements].filter(ticks)) {
      field.checked = draft.some(([name, value]) => name === field.name && value === field.value);
    }
    for (const [name, value] of draft) {
      const field = form.querySelector(`[name="${CSS.escape(name)}"]`);
      // The fields that the draft's source calls for come with the first preview, which is sent these values.
      if (!field) {
        const waiting = Object.assign(document.createElement("input"), { type: "hidden", name, value });
        (form.querySelector("[data-shape]") ?? form).append(waiting);
      } else if (!ticks(field)) field.value = value;
    }
    const discard = Object.assign(document.createElement("button"), { type: "button", textContent: "Discard it" });
    discard.addEventListener("click", () => {
      typed = false;
      delete stored[nameOf(form)];
      location.reload();
    });
    const notice = Object.assign(document.createElement("p"), { id: "draft", className: "notice row", role: "status" });
    notice.append("This is what you typed here earlier. It is not saved yet.", discard);
    form.before(notice);
    typed = true;
  }

  const draft = stored[nameOf(form)];
  if (typed) keep();
  else if (draft && draft !== JSON.stringify(fields())) restore(JSON.parse(draft));
  form.addEventListener("input", () => {
    typed = true;
    keep();
  });
  form.addEventListener("submit", ({ submitter }) => {
    keep();
    if (!submitter?.dataset.swap) stored.saving = nameOf(form);
  });
})();
