<?xml version="1.0"?>
<!-- sightd cascade 1 {"label": "Sign", "moves": true, "about": {"seed": 0}} -->
<opencv_storage>
<cascade type_id="opencv-cascade-classifier">
  <stageType>BOOST</stageType>
  <featureType>HAAR</featureType>
  <height>6</height>
  <width>8</width>
  <stageParams><maxWeakCount>1</maxWeakCount></stageParams>
  <featureParams><maxCatCount>0</maxCatCount></featureParams>
  <stageNum>1</stageNum>
  <stages>
    <_>
      <maxWeakCount>1</maxWeakCount>
      <stageThreshold>0.25</stageThreshold>
      <weakClassifiers>
        <_>
          <internalNodes>1 0 0 0.025 -1 -2 1 0.0</internalNodes>
          <leafValues>1.0 -1.0 0.5</leafValues></_></weakClassifiers></_></stages>
  <features>
    <_><rects><_>0 0 8 6 -1.0</_><_>0 0 4 6 2.0</_></rects><tilted>0</tilted></_>
    <_><rects><_>4 0 2 4 -1.0</_><_>4 0 2 2 2.0</_></rects><tilted>1</tilted></_></features>
</cascade>
</opencv_storage>
