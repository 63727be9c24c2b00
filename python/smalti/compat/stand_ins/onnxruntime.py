from smalti.compat._run import stand_in

stand_in("onnxruntime")
