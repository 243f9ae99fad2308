const search = byId("search");
const plain = (name) => name.normalize("NFC").toLowerCase().replaceAll("_", " ").trim().replace(/\s+/g, " ");
const MOST_RENAME_BUTTONS = 5; // With more added tags, a search brings up a tag's button.

/** A class is given at once, and a tag is ticked or unticked. */
const choose = (name) => (TAGS ? ticks.toggle(name) : give(name));

/** With names such as "7" or "10 mm", a digit must start a search and not be a shortcut. */
const digitsAreShortcuts = () => !keeper.classes().some((name) => /^\d/.test(name));

/** The classes that match the search, and the one that Enter gives: it must begin as typed. */
function offered() {
  const typed = plain(search.value), names = keeper.classes().filter((name) => plain(name).includes(typed));
  const best = names.find((name) => plain(name) === typed) ?? names.find((name) => plain(name).startsWith(typed));
  return { names, best: typed ? best : undefined };
}

function edits(first, second) {
  let row = [...Array(second.length + 1).keys()];
  for (const [i, a] of [...first].entries()) {
    const next = [i + 1];
    [...second].forEach((b, j) => next.push(Math.min(row[j + 1] + 1, next[j] + 1, row[j] + (a !== b))));
    row = next;
  }
  return row.at(-1);
}

/** Ask for a class's name. Resolves to it in its known spelling, or to "" if cancelled. */
function askName(text, name, verb, editing) {
  const dialog = byId("question"), field = byId("name");
  const near = editing ? [] : keeper.classes().filter((each) => edits(plain(each), plain(name)) <= 2 || plain(each).includes(plain(name)));
  const pick = (each) => element("button", { value: "yes", onclick: () => (field.value = each) }, each);
  byId("similar").replaceChildren(...(near.length ? ["Or did you mean: ", ...near.slice(0, 4).map(pick)] : []));
  byId("asking").textContent = text;
  byId("accept").textContent = verb;
  field.value = name;
  dialog.returnValue = "";
  dialog.showModal();
  // A second Enter must not add a class unread.
  editing ? field.select() : byId("cancel").focus();
  return new Promise((answer) => (dialog.onclose = () => {
    const typed = dialog.returnValue ? field.value.trim() : "";
    if (TAGS && (typed.includes(";") || [NO_TAGS, "no tags", "no tag", "-"].includes(plain(typed)))) {
      notify(typed.includes(";") ? "A tag's name can't hold a semicolon. Add one tag at a time." : "That name means a sample without tags. Click “No tags” for one.");
      return answer("");
    }
    answer(keeper.classes().find((each) => plain(each) === plain(typed)) ?? typed);
  }));
}

async function addClass() {
  const name = await askName(`There is no such ${NOUN} yet. Add it, and give it to what is shown?`, search.value.trim(), `Add the ${NOUN}`);
  if (name && TAGS) keeper.newClasses.push(name);
  name ? choose(name) : search.select();
}

async function renameClass(from) {
  const to = await askName(`Rename “${from}” in all your labels. Another ${NOUN}'s name merges the two.`, from, "Rename", true);
  if (!to || to === from) return;
  undone.length = 0;
  await keeper.rename(from, to).catch((error) => notify(error.message));
  openGallery(DATA.live && gallery.name === `class ${from}` ? `class ${to}` : gallery.name, gallery.page);
}

function drawChoices() {
  const { names, best } = offered(), typed = search.value.trim(), label = current && !selection.size ? keeper.classOf(current) : "";
  const chosen = TAGS ? ticks.all() : [label], open = label ? keeper.openTags(current) : [], fixed = keeper.fixedClasses();
  const canRename = !TAGS || names.filter((name) => !fixed.has(name)).length <= MOST_RENAME_BUTTONS;
  const numbered = digitsAreShortcuts() && !typed, isNew = typed && !names.some((name) => plain(name) === plain(typed));
  redraw(byId("choices"), [names, best, typed, chosen, open, numbered], () => [
    ...names.flatMap((name, place) => {
      const button = focusable(`class ${name}`, element("button", { className: open.includes(name) ? "open" : "", onclick: TAGS ? () => choose(name) : once(() => choose(name)) }, name));
      const key = name === best ? "Enter" : numbered && place < 10 ? String((place + 1) % 10) : "";
      button.setAttribute("aria-pressed", chosen.includes(name));
      if (key) button.prepend(element("kbd", { className: name === best ? "" : "number" }, key));
      const rename = element("button", { className: "small", title: `Rename ${name}`, onclick: () => renameClass(name) }, "Rename");
      return fixed.has(name) || !canRename ? button : [button, focusable(`rename ${name}`, rename)];
    }),
    ...(isNew ? [focusable("add", element("button", { onclick: addClass }, `Add the ${NOUN} “${typed}”…`))] : []),
  ]);
}
