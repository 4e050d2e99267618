// The neural network: whether there is one, and fetching it.

import { messageOf, post } from "../core/api.js";
import { button } from "../core/controls.js";
import { fill, h, whenChanged } from "../core/dom.js";
import { ChipsField } from "../core/fields.js";
import { Loader } from "../core/loader.js";

/**
 * @typedef {object} Models
 * @property {{name: string, needs_network: boolean}[]} labels
 * @property {{name: string | null, fetching: boolean, error: string | null}} network
 */

const REFRESH_MS = 2000;
const USUAL = ["person", "car", "truck", "bicycle", "dog", "cat", "face", "motion"];
const OFFER =
  "The neural network adds cars, animals and 80 kinds of object in all, and finds people who sit or are " +
  "partly hidden. It is downloaded from its makers' page on GitHub.";

/**
 * What a camera looks for, with the offer of the network while there is none.
 * @param {AbortSignal} signal
 */
export function modelsField(signal) {
  const field = new ChipsField("models", "Looks for", []);
  const offer = h("div", { className: "note", hidden: true });
  let failure = "";

  const drawOffer = whenChanged((/** @type {Models["network"]} */ { name, fetching, error }) => {
    offer.hidden = Boolean(name);
    if (fetching) fill(offer, "Fetching the network…", h("progress", { ariaLabel: "Progress" }));
    else
      fill(
        offer,
        OFFER,
        error && h("p", "error", `Not fetched: ${error}`),
        button("Fetch the network", fetchNetwork),
      );
  });

  /** @param {Models | undefined} models */
  function draw(models) {
    if (!models) return;
    const { labels, network } = models;
    const names = labels.filter((label) => network.name || !label.needs_network).map(({ name }) => name);
    field.offer(
      USUAL.filter((name) => names.includes(name)),
      names.filter((name) => !USUAL.includes(name)).sort(),
    );
    drawOffer({ ...network, error: failure || network.error });
  }

  async function fetchNetwork() {
    drawOffer({ name: null, fetching: true, error: null });
    failure = await post("models/fetch", {}).then(() => "", messageOf);
    await loader.refresh();
  }

  const loader = new Loader(draw, REFRESH_MS, signal);
  loader.load("models");
  field.element.append(loader.element, offer);
  return field;
}
