// A widget dies with its kernel, and its output then says "model not found". Ours come after a
// static output that says the same as they did, so they can simply go.

const OURS = "nvshmem-lab-live";
const OUTPUT = "> .jp-OutputArea-output";
const LIVE_VIEW = "> .jupyter-widgets:not(.jupyter-widgets-disconnected)";
const STYLE = `.${OURS}:has(${OUTPUT}):not(:has(${OUTPUT} ${LIVE_VIEW})) { display: none; }`;

/** Marks the outputs that the kernel has tagged as ours. */
function mark({ model, widgets }) {
  widgets.slice(0, model.length).forEach((output, index) => {
    output.toggleClass(OURS, model.get(index).metadata.nvshmem_lab?.live === true);
  });
}

function watch(notebook) {
  const watched = new WeakSet();
  function watchNewCells() {
    for (const { outputArea } of notebook.widgets) {
      if (!outputArea || watched.has(outputArea)) continue;
      watched.add(outputArea);
      outputArea.model.changed.connect(() => mark(outputArea), outputArea);
      outputArea.outputLengthChanged.connect(mark);
      mark(outputArea);
    }
  }
  notebook.model.cells.changed.connect(watchNewCells, notebook);
  watchNewCells();
}

export default async function plugin(borrow) {
  const { INotebookTracker } = await borrow("@jupyterlab/notebook");
  return {
    id: "nvshmem-lab:dead-views",
    description: "Hides nvshmem_lab's widget views once their kernel has lost them.",
    autoStart: true,
    requires: [INotebookTracker],
    activate(app, notebooks) {
      document.head.appendChild(document.createElement("style")).textContent = STYLE;
      notebooks.forEach((panel) => watch(panel.content));
      notebooks.widgetAdded.connect((_, panel) => watch(panel.content));
    },
  };
}
