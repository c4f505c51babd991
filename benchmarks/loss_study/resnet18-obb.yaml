# ResNet-18 up to stride 16, a small feature pyramid, and the one-to-many branch of YOLO26's head.
nc: 1
reg_max: 1
backbone:
  - [-1, 1, TorchVision, [256, resnet18, null, True, 3, True]]
  - [0, 1, Index, [128, 6]] # stride 8
  - [0, 1, Index, [256, 7]] # stride 16
head:
  - [2, 1, Conv, [128, 1]]
  - [3, 1, Conv, [128, 3, 2]]
  - [3, 1, nn.Upsample, [None, 2, nearest]]
  - [[5, 1], 1, Concat, [1]]
  - [6, 1, Conv, [96, 1]]
  - [[7, 3, 4], 1, OBB26, [nc, 1]]
