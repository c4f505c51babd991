"""An MMRotate config: the GWD paper's RetinaNet for HRSC2016, made small enough to train on one CPU core.

It reads small scenes in DOTA's layout, such as benchmarks/gwd_study writes. `python -m benchmarks.gwd_study` trains it.
"""

_base_ = "mmrotate::rotated_retinanet/rotated-retinanet-hbox-oc_r50_fpn_rr-6x_hrsc.py"
custom_imports = {"imports": ["rotloss.integrations.mmrotate"]}

data_root = "runs/gwd-study/data"
epochs = 4

model = {
    # ResNet-18 without its last stage, which would take half of a step. The pyramid is P3 to P5.
    "backbone": {
        "depth": 18,
        "num_stages": 3,
        "strides": (1, 2, 2),
        "dilations": (1, 1, 1),
        "out_indices": (0, 1, 2),
        "norm_eval": False,
        "init_cfg": {"checkpoint": "torchvision://resnet18"},
    },
    "neck": {"in_channels": [64, 128, 256], "out_channels": 64, "num_outs": 3},
    "bbox_head": {
        "in_channels": 64,
        "feat_channels": 64,
        "stacked_convs": 2,
        "norm_cfg": {"type": "GN", "num_groups": 8},  # without it the head learns too slowly for so short a schedule
        "anchor_generator": {"octave_base_scale": 3, "strides": [8, 16, 32]},
        "reg_decoded_bbox": True,
        # The paper's loss is 1 - 1 / (2 + d), with the distance d in pixels of an image 512 long. Ours are 256 long,
        # which halves d, and 1 - 1 / (2 + 2 d) is a constant plus half of 1 - 1 / (1 + d).
        "loss_bbox": {
            "_delete_": True,
            "type": "RotlossGWDLoss",
            "fun": "sqrt",
            "sqrt": False,
            "normalize": False,
            "tau": 1.0,
            "loss_weight": 0.5,
        },
    },
    "train_cfg": {"assigner": {"iou_calculator": {"type": "RotlossOverlaps", "horizontal": True}}},
    "test_cfg": {"nms_pre": 300},
}

_loading = [
    {"type": "mmdet.LoadImageFromFile"},
    {"type": "mmdet.LoadAnnotations", "with_bbox": True, "box_type": "qbox"},
    {"type": "ConvertBoxType", "box_type_mapping": {"gt_bboxes": "rbox"}},
]
_ships = {"_delete_": True, "type": "DOTADataset", "data_root": data_root, "metainfo": {"classes": ("ship",)}}
train_dataloader = {
    "batch_size": 8,
    "num_workers": 0,
    "persistent_workers": False,
    "dataset": {
        **_ships,
        "ann_file": "train/labelTxt",
        "data_prefix": {"img_path": "train/images"},
        "pipeline": [
            *_loading,
            {"type": "mmdet.RandomFlip", "prob": 0.75, "direction": ["horizontal", "vertical", "diagonal"]},
            {"type": "mmdet.PackDetInputs"},
        ],
    },
}
val_dataloader = test_dataloader = {
    "num_workers": 0,
    "persistent_workers": False,
    "dataset": {
        **_ships,
        "ann_file": "test/labelTxt",
        "data_prefix": {"img_path": "test/images"},
        "test_mode": True,
        # Prediction needs the scale factor that Resize records.
        "pipeline": [*_loading, {"type": "mmdet.Resize", "scale_factor": 1.0}, {"type": "mmdet.PackDetInputs"}],
    },
}

train_cfg = {"max_epochs": epochs, "val_interval": epochs}
optim_wrapper = {
    "_delete_": True,
    "type": "OptimWrapper",
    "optimizer": {"type": "AdamW", "lr": 1e-3, "weight_decay": 0.05, "fused": True},
}
param_scheduler = [
    {"type": "LinearLR", "start_factor": 0.01, "by_epoch": False, "end": 100},
    {"type": "CosineAnnealingLR", "T_max": epochs, "eta_min_ratio": 0.01, "convert_to_iter_based": True},
]
default_hooks = {"checkpoint": {"max_keep_ckpts": 1}}
