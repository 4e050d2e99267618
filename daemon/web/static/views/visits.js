// Review by visit: what is new, or a day's visits, with alerts first.

import { button, enable, Menu, title } from "../core/controls.js";
import { DayPicker, dayOrToday, timeOn } from "../core/day-picker.js";
import { h, setText } from "../core/dom.js";
import { counted } from "../core/format.js";
import { icon } from "../core/icons.js";
import { currentRoute, navigate, openDialog, remember } from "../core/router.js";
import { cameraNames, now } from "../core/status.js";
import { CameraAlerts } from "../objects/camera-alerts.js";
import { VisitDialog } from "../visits/dialog.js";
import { VisitList } from "../visits/list.js";

/** @import { Params, View } from "../core/types.js" */
/** @import { VisitCard } from "../visits/card.js" */
/** @import { VisitFilter } from "../visits/list.js" */

const NEW_DAYS = 7;
const DAY_S = 86_400;

/**
 * @param {AbortSignal} signal
 * @returns {View}
 */
export function visitsView(signal) {
  const newSince = Math.floor(now() - NEW_DAYS * DAY_S);
  const heading = title("Visits");
  const cameras = new Menu("Camera", (camera) => navigate({ camera }));
  const days = new DayPicker((day) => navigate({ day }));
  const modes = [
    button("New", () => navigate({ day: undefined })),
    button("By day", () => navigate({ day: dayOrToday(undefined) })),
  ];
  const play = button([icon("play"), "Play all"], () => open(firstToPlay(), true), "primary");
  const markAll = button([icon("check"), "Mark all seen"], () => list.markAllSeen(), "admin-only");
  const list = new VisitList(
    { onOpen: (card) => open(card, false), onChange: () => draw(currentRoute().params) },
    signal,
  );
  const dialog = new VisitDialog(list, signal);
  const cameraAlerts = new CameraAlerts(signal);

  const firstToPlay = () =>
    (!currentRoute().params.day && list.cards.find(({ visit }) => !visit.seen)) || list.cards[0];

  /**
   * @param {VisitCard} card
   * @param {boolean} inARow
   */
  function open(card, inARow) {
    dialog.playInARow(inARow);
    openDialog({ visit: String(card.visit.first) });
  }

  /** @param {Params} params */
  function draw({ day, visit }) {
    const { summary, cards, unseen } = list;
    let text = "Visits";
    if (summary && day) text = counted(summary.total, "visit");
    else if (summary) text = unseen ? counted(unseen, "new visit") : "No new visits";
    setText(heading, text);
    enable(play, cards.length);
    enable(markAll, unseen);
    const card = cards.find((each) => String(each.visit.first) === visit);
    if (visit && summary && !card) remember({ visit: undefined });
    dialog.show(card);
  }

  /** @param {Params} params */
  function update(params) {
    const { camera } = params;
    const day = params.day && dayOrToday(params.day);
    cameras.update([["", "All cameras"], ...cameraNames()], camera);
    days.element.hidden = !day;
    if (day) days.update(day);
    for (const [index, mode] of modes.entries()) mode.ariaPressed = String(index === Number(Boolean(day)));
    /** @type {VisitFilter} */
    const filter = day
      ? { camera, since: timeOn(day), until: timeOn(day, "24:00") }
      : { camera, since: newSince, new: "true" };
    list.show(
      filter,
      day ? "Nothing was seen on this day." : `No visit of the last ${NEW_DAYS} days is waiting to be seen.`,
    );
    cameraAlerts.show(
      {
        alert: "*",
        camera,
        since: day ? filter.since : newSince + (NEW_DAYS - 1) * DAY_S,
        until: filter.until,
      },
      day ? undefined : "in the last 24 hours",
    );
    draw(params);
  }

  const switcher = h("div", { className: "segments", role: "group", ariaLabel: "Which visits" }, ...modes);
  const controls = h("div", "visit-controls", switcher, cameras.element, days.element);
  const top = h("div", "view-heading", heading, h("div", "buttons", play, markAll));
  return {
    element: h("div", "visits-view", top, controls, cameraAlerts.element, list.element, dialog.element),
    update,
  };
}
