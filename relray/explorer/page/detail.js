// The view of one image.

import { byId, fileName, html, notice } from "./dom.js";
import { focusImage, imageIds, loadMore } from "./grid.js";
import { drawScene } from "./scene.js";
import { current, go, imagePath, latestOnly, moreLike } from "./state.js";

const [askScene, askFile] = [latestOnly(), latestOnly()];
const [dialog, photo, slider] = ["detail", "photo", "score"].map(byId);
let shown = ""; // the id of the image on the stage

export const toggleBoxes = () => byId("boxes").toggleAttribute("hidden");

export async function showDetail() {
  const { image: id, score } = current();
  if (!id) {
    dialog.close();
    focusImage(shown);
    shown = "";
    return;
  }
  slider.value = score || 0;
  showScore();
  showSteps();
  const scene = await askScene(imagePath(id), { min_score: slider.value }).catch((error) => ({ error }));
  if (current().image !== id) return;
  if (!dialog.open) dialog.showModal();
  byId("frame").hidden = byId("controls").hidden = Boolean(scene.error);
  if (scene.error) {
    shown = byId("caption").textContent = "";
    byId("warning").hidden = true;
    byId("scene").replaceChildren(notice("This image cannot be shown", scene.error.message));
    return;
  }
  if (shown !== id) showPhoto(scene.image);
  byId("scene").replaceChildren(...drawScene(scene), html("h2", {}, "File"), facts(scene.image));
}

export function showSteps() {
  const at = imageIds().indexOf(current().image);
  byId("previous").disabled = at <= 0;
  byId("next").disabled = at < 0 || at === imageIds().length - 1;
}

/** Goes on to the next image of the grid, or back by -1. */
export async function step(by) {
  const at = () => imageIds().indexOf(current().image);
  if (at() + by >= imageIds().length - 1) await loadMore();
  const image = at() >= 0 && imageIds()[at() + by];
  if (image) go({ image }, { replace: true });
}

async function showPhoto({ image_id: id, uri, caption, width, height }) {
  shown = id;
  byId("caption").textContent = photo.alt = caption ?? fileName(uri);
  byId("panel").scrollTop = 0;
  byId("frame").style.setProperty("--ratio", width / height);
  // The thumbnail, which the browser has already, stands in until the picture is there.
  byId("frame").style.backgroundImage = `url(${imagePath(id, "/thumbnail")})`;
  photo.hidden = byId("warning").hidden = true;
  photo.src = imagePath(id, "/picture");
  const { warning } = await askFile(imagePath(id, "/file")).catch(() => ({}));
  byId("warning").textContent = warning;
  byId("warning").hidden = !warning;
}

function facts(image) {
  const size = `${Math.ceil(image.size_bytes / 1000).toLocaleString()} kB`;
  const pairs = [
    ["Location", image.uri],
    ["Picture", `${image.width} × ${image.height} ${image.format}, ${size}`],
    ["Taken", image.taken_at],
    ["Image id", image.image_id],
    ...Object.entries(image.metadata),
  ].filter(([, value]) => value);
  return html("dl", {}, pairs.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

function showScore() {
  byId("score-value").textContent = slider.valueAsNumber.toFixed(2);
}

let pending;
slider.addEventListener("input", () => {
  showScore();
  // Browsers limit how often the URL may change, and a drag fires on every frame.
  pending ??= setTimeout(() => {
    pending = null;
    go({ score: slider.valueAsNumber ? slider.value : "" }, { replace: true });
  }, 120);
});
photo.addEventListener("load", () => (photo.hidden = false));
dialog.addEventListener("close", () => !dialog.open && current().image && go({ image: "" }));
byId("close").addEventListener("click", () => go({ image: "" }));
byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));
byId("like").addEventListener("click", () => moreLike(shown));
