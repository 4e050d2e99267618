// The Learn and Undo buttons, and the comparison that learning prints.

import { cameraPath, post } from "./daemon.js";
import { byId, make, toast, whenChanged } from "./dom.js";

/** A printed line that ends in two right-aligned cells. */
const ROW = /^(\s*)(.*?\S)\s+(before|[\d,]+)\s+(after|[\d,]+)$/;

export class Learning {
  #draw = whenChanged(([learned, lesson]) => {
    byId("learn").disabled = Boolean(lesson.running);
    byId("undo").disabled = Boolean(lesson.running) || !learned;
    byId("lesson").replaceChildren(...describe(learned, lesson));
  });

  constructor(refresh) {
    for (const action of ["learn", "undo"]) {
      byId(action).onclick = async () => {
        const { name, learned } = this.status;
        this.#draw([learned, { running: action }]);
        const failure = await post(cameraPath(name, action)).then(() => null, (error) => error.message);
        await refresh();
        if (failure && failure !== this.status?.lesson.error) toast(failure);
      };
    }
  }

  /** The status of the camera that is open, if one is. */
  update(status) {
    this.status = status;
    byId("learning").hidden = !status;
    if (status) this.#draw([status.learned, status.lesson]);
  }
}

function describe(learned, { running, error, text, adopted }) {
  if (running) {
    const doing = running === "learn" ? "Learning from the marks and the empty scene…" : "Undoing…";
    return [make("p.quiet", {}, doing), make("progress")];
  }
  if (error) return [make("p.error", {}, error)];
  if (text) return text.split("\n\n").flatMap((printed) => comparison(printed, adopted));
  const model = learned ? "a model that it has learned" : "the general model";
  return [make("p.quiet", {}, `This camera uses ${model}. Mark objects right or wrong, then press Learn.`)];
}

/** What `sightd learn` prints for one model, with its columns as a table so that they fit a phone. */
function comparison(printed, adopted) {
  const lines = printed.split("\n");
  const rows = lines.flatMap((line) => {
    const [, indent, ...cells] = ROW.exec(line) ?? [];
    return cells.length ? [make("tr", {}, ...cells.map((cell) => make(indent ? "td" : "th", {}, cell)))] : [];
  });
  const verdict = make(adopted ? "p.good" : "p", {}, lines.filter((line) => !ROW.test(line)).join(" "));
  return rows.length ? [make("table", {}, ...rows), verdict] : [verdict];
}
