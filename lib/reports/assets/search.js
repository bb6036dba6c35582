// SPDX-License-Identifier: GPL-2.0
// Finds stacks by what a user types or pastes, for the flame graph and the table alike.
// It works on the calls and the stacks of flame_print_data(), and knows nothing of the document.
"use strict";

// `counted` is "B" for bytes, or else a word in the plural.
function formatWeight(weight, counted, signed = false) {
  const sign = weight < 0 ? "-" : signed && weight > 0 ? "+" : "";
  const units = ["B", "KB", "MB", "GB", "TB"];
  let value = Math.abs(weight), unit = 0;
  if (counted !== "B") {
    return `${sign}${value.toLocaleString("en")} ${value === 1 ? counted.slice(0, -1) : counted}`;
  }
  for (; value >= 1024 && unit + 1 < units.length; unit++) value /= 1024;
  // As printf() rounds, so that 6400 bytes are 6.2 KB here too.
  if (value % 1 === 0.25) value -= 0.01;
  return `${sign}${value.toFixed(unit ? 1 : 0)} ${units[unit]}`;
}

function sourceLocation({ inlined, file, line, library }) {
  return [inlined && "inlined", file && file + (line ? `:${line}` : ""), library]
    .filter(Boolean).join(" · ");
}

const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

// The brief text leaves out the parameters of a caller.
function withoutParameters(name) {
  for (let at = name.length - 1, depth = 0; at > 0; at--) {
    depth += (name[at] === ")") - (name[at] === "(");
    if (!depth) return name[at] === "(" && name[at - 1] !== " " ? name.slice(0, at) : name;
  }
  return name;
}

// Takes a whole word or phrase out of a text that has a space at each end. Returns null if the text
// does not have it.
function withoutPhrase(text, phrase) {
  for (let at = text.indexOf(phrase); phrase && at >= 0; at = text.indexOf(phrase, at + 1)) {
    const end = at + phrase.length;
    if (" (".includes(text[at - 1]) && " ):".includes(text[end])) {
      return `${text.slice(0, at)} ${text.slice(end)}`;
    }
  }
  return null;
}

// Tells whether all that a text says is true of a call, in any form in which a report shows calls.
function describesCall(text, call) {
  const { name, file, line, inlined } = call;
  if (!call.mentions.some((part) => text.includes(part))) return false;
  // A difference may have added the places within a function together.
  const offset = call.offset ? `+0x${call.offset}` : !inlined && text.match(/\+0x[0-9a-f]+/)?.[0];
  const files = file ? [file, baseName(file)] : [];
  const facts = [[...offset ? [name + offset] : [], ...call.names],
                 [...files.map((path) => `${path}:${line}`), ...files],
                 call.library ? [call.library] : []];
  let rest = ` ${text} `, described = false;
  for (const spellings of facts) {
    const shorter = spellings.map((phrase) => withoutPhrase(rest, phrase)).find(Boolean);
    described ||= Boolean(shorter);
    rest = shorter ?? rest;
  }
  if (inlined) rest = rest.replace("inlined", "");
  return described && /^(?:[\s():·]|\bat\b|\[unknown\]|\bx\d+\b)*$/.test(rest);
}

// A frame of the text report has an address and its module's folder, which a page does not hold.
function withoutAddress(text) {
  const [, address, rest] = text.match(/^(?:([0-9a-f]{16})\s+)?(.*)$/s);
  const isBare = address && /^\[unknown\](?!.*\+0x)/s.test(rest);
  return isBare ? `0x${address.replace(/^0+/, "")}` : rest;
}
const withoutFolder = (text) => text.replace(/ \((?:(?! at | \().)*\//, " (");

// "list.c:4" does not find line 42.
function contains(text, part) {
  let at = text.indexOf(part);
  while (at >= 0 && /:\d+$/.test(part) && /\d/.test(text.charAt(at + part.length))) {
    at = text.indexOf(part, at + 1);
  }
  return at >= 0;
}

// A search is made of terms. A term is a set of calls and of labels, and a stack must have one
// member of each term. A label is a word for the whole stack, such as its verdict.
class StackSearch {
  // `notesOf(stack)` gives further labels, of which a part matches only if nothing else does.
  constructor(data, notesOf = () => []) {
    this.data = data;
    this.calls = data.calls.map((call) => {
      const name = data.names[call.name], short = data.labels[call.name] ?? name;
      const names = [...new Set([name, short, withoutParameters(short)])];
      const mentions = [...names, call.file && baseName(call.file), call.library].filter(Boolean);
      return { ...call, name, short, names, mentions,
               text: `${name} ${short} ${sourceLocation(call)}`.toLowerCase() };
    });
    this.stacks = data.stacks;
    this.keywords = new Set(this.stacks.flatMap((stack) => this.ownLabels(stack)));
    for (const stack of this.stacks) {
      stack.before ??= 0;
      stack.calls = stack.calls.map((index) => this.calls[index]);
      stack.labels = [...this.ownLabels(stack), ...notesOf(stack)];
    }
    this.labels = [...new Set(this.stacks.flatMap((stack) => stack.labels))];
    this.wholes = this.sums(this.stacks);
  }

  ownLabels({ space, uncertain, cache, calls, verdicts = [] }) {
    return [...verdicts,
            ...this.data.spaces > 1 ? [space, `[${space}]`] : [],
            ...uncertain ? ["uncertain", "possibly freed", "[possibly freed]"] : [],
            ...cache ? [cache, `[cache ${cache}]`] : [],
            ...calls.length ? [] : ["[unknown]"]];
  }

  term(callTest, labelTest) {
    return new Set([...this.calls.filter(callTest), ...this.labels.filter(labelTest)]);
  }

  loosely(callTest, labelTest) {
    const term = this.term(callTest, (label) => this.keywords.has(label) && labelTest(label));
    return term.size ? term : this.term(() => false, labelTest);
  }

  // What has this very name, or else this label, or else is the call that the text describes.
  exactly(text) {
    const frame = withoutAddress(text), forms = [...new Set([frame, withoutFolder(frame)])];
    const attempts = [
      () => this.term((call) => call.names.includes(frame), () => false),
      () => this.term(() => false, (label) => label === text),
      () => this.term((call) => forms.some((form) => describesCall(form, call)), () => false),
    ];
    return attempts.reduce((term, attempt) => (term.size ? term : attempt()), new Set());
  }

  // What has the text anywhere in it. A name that was cut short has an ellipsis.
  partly(text) {
    const part = text.toLowerCase().replace(/^\.\.\.(?=.)|(?<=.)(\.\.\.|…)$/g, "");
    return this.loosely((call) => contains(call.text, part), (label) => contains(label.toLowerCase(), part));
  }

  exactlyOrPartly(text) {
    const term = this.exactly(text);
    return term.size ? term : this.partly(text);
  }

  // Returns a map from each stack that has all the terms to the places where it has them. A place
  // is the index of a call, or a label.
  having(terms) {
    const hits = new Map();
    for (const stack of terms.length && terms.every((term) => term.size) ? this.stacks : []) {
      const places = terms.map((term) => {
        const list = stack.labels.filter((label) => term.has(label));
        stack.calls.forEach((call, index) => term.has(call) && list.push(index));
        return list;
      });
      if (places.every((list) => list.length)) hits.set(stack, places);
    }
    return hits;
  }

  // Takes "callee < caller", or a folded line. Only the innermost call counts as the place.
  chain(text) {
    const links = / < /.test(text) ? text.split(" < ") :
      text.replace(/( \d+){1,2}$/, "").split(";").reverse();
    const named = links.map((link) => link.trim())
      .filter((link) => !/^(\[[\d,]+ frames?( of .*)?\]|\.\.\.|…|)$/.test(link));
    const hits = this.having(links.length > 1 ? named.map((link) => this.exactlyOrPartly(link)) : []);
    for (const [stack, places] of hits) {
      let inner = -1;
      const inOrder = places.every((list) => list.some((place) => typeof place === "string") ||
                                             (inner = list.find((place) => place > inner)) >= 0);
      if (inOrder) hits.set(stack, places.slice(0, 1)); else hits.delete(stack);
    }
    return hits;
  }

  // The cells of a line of the brief text stand two spaces apart, and may follow the line of a
  // tree. Two of them are a function and its place.
  cells(text) {
    const cells = text.replace(/^[|`\s-]+/, "").split(/\s{2,}/);
    const pairs = cells.slice(1).map((place, index) => `${cells[index]} ${place}`);
    const texts = [...pairs, ...pairs.length ? cells.filter((cell) => !this.labels.includes(cell)) : []];
    return this.having(texts.map((part) => this.exactly(part)).filter((term) => term.size).slice(0, 1));
  }

  words(text) {
    return this.having(text.split(/\s+/).map((word) => this.exactlyOrPartly(word)));
  }

  pattern(text) {
    let pattern = null;
    try {
      pattern = /[|^$\\]|\.[*+]/.test(text) && new RegExp(text, "i");
    } catch {
      // It is no regular expression, or not a whole one yet.
    }
    if (!pattern) return new Map();
    const test = (label) => pattern.test(label);
    return this.having([this.loosely((call) => test(call.text) || call.names.some(test), test)]);
  }

  // Returns the `hits`, as having() does, and a `hint` if a whole name has hidden other matches.
  // The first reading of the text that finds anything is taken. A regular expression comes last,
  // since names are full of special characters.
  find(search) {
    const text = search.trim();
    if (!text) return { hits: new Map(this.stacks.map((stack) => [stack, []])), hint: "" };
    const exact = this.having([this.exactly(text)]);
    const partial = () => this.having([this.partly(text)]);
    const more = exact.size && /^\w+$/.test(text) ? partial().size - exact.size : 0;
    const readings = [() => this.chain(text), partial, () => this.cells(text), () => this.words(text),
                      () => this.pattern(text)];
    return {
      hits: readings.reduce((hits, reading) => (hits.size ? hits : reading()), exact),
      hint: more > 0 ? `a whole name; ${text}.* finds ${formatWeight(more, "more stacks")}` : "",
    };
  }

  // Spaces are never added, and nor are certain and uncertain objects.
  sums(stacks) {
    const sums = new Map();
    for (const { space, uncertain, after, before } of stacks) {
      const key = `${space} ${Boolean(uncertain)}`;
      if (!sums.has(key)) sums.set(key, { space, uncertain, after: 0, before: 0 });
      sums.get(key).after += after;
      sums.get(key).before += before;
    }
    return sums;
  }

  figure({ after, before }) {
    const format = (weight, signed) => formatWeight(weight, this.data.unit, signed);
    if (!this.data.difference) return format(after);
    return `${format(after - before, true)}, from ${format(before)} to ${format(after)}`;
  }

  share(part, whole) {
    if (this.data.difference || !whole.after) return "";
    return `, ${this.percentage(part, whole)}`;
  }

  percentage(part, whole) {
    return `${((100 * part.after) / whole.after).toFixed(1)}%`;
  }

  // Returns the sum of the certain objects in the space of a stack.
  wholeOf({ space }) {
    return this.wholes.get(`${space} false`);
  }

  // Says what some stacks add up to.
  total(stacks) {
    return [...this.sums(stacks).values()].map((sum) =>
      (this.data.spaces > 1 ? `${sum.space} ` : "") + this.figure(sum) +
      (sum.uncertain ? " possibly freed" : this.share(sum, this.wholeOf(sum)))).join("; ") || "nothing";
  }
}
