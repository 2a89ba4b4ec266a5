#include "tests/support/keras_samples.h"

#include <string.h>

#include "common/base/alloc.h"

#define OBJECT(class, options) "{'class_name':'" class "','config':{" options "}}"
#define THEN(class, options) "," OBJECT(class, options)
#define RELU THEN("Activation", "'activation':'relu'")
#define CALL(name, class, options, arguments)                                                      \
    "{'name':'" name                                                                               \
    "','module':'keras.layers','class_name':'" class "','config':{" options                        \
                                                     "},'inbound_nodes':[" arguments "]},"
#define TENSOR(name) OBJECT("__keras_tensor__", "'keras_history':['" name "',0,0]")
#define OF(tensors) "{'args':[" tensors "],'kwargs':{}}"

/* clang-format off */
#define CONV_1 "'nb_filter':32,'nb_row':3,'nb_col':3,'subsample':[1,1]," \
    "'border_mode':'valid','dim_ordering':'tf','init':'glorot_uniform','W_regularizer':null"
#define POOL_1 THEN("MaxPooling2D", "'pool_size':[2,2],'strides':[2,2],'border_mode':'valid'")
const char keras_1_sample[] = "{'class_name':'Sequential','config':["
    OBJECT("Convolution2D", CONV_1 ",'batch_input_shape':[null,28,28,1]") RELU POOL_1
    THEN("Flatten", "")
    THEN("Dense", "'output_dim':64,'bias':true") RELU
    THEN("Dropout", "'p':0")
    THEN("Dense", "'output_dim':10")
    THEN("Activation", "'activation':'softmax'") "]}";

#define GLOROT "'kernel_initializer':" OBJECT("VarianceScaling", \
    "'scale':1.0,'mode':'fan_avg','distribution':'uniform','seed':null")
const char keras_2_sample[] = "{'class_name':'Model','keras_version':'2.2.4','config':{'layers':["
    CALL("image", "InputLayer", "'batch_input_shape':[null,28,28,1],'sparse':false", "")
    CALL("conv", "Conv2D", "'filters':32,'kernel_size':[3,3],'dilation_rate':[1,1]," GLOROT,
         "[['image',0,0,{}]]")
    CALL("relu", "ReLU", "'max_value':null", "[['conv',0,0,{}]],[['hidden',0,0,{}]]")
    CALL("pool", "MaxPooling2D", "'pool_size':[2,2]", "[['relu',0,0,{}]]")
    CALL("flat", "Flatten", "'data_format':'channels_last'", "[['pool',0,0,{}]]")
    CALL("hidden", "Dense", "'units':64," GLOROT, "[['flat',0,0,{}]]")
    CALL("drop", "Dropout", "'rate':0.5", "[['relu',1,0,{'training':false}]]")
    "{'name':'out','class_name':'Dense','config':{'units':10,'activation':'softmax'},"
    "'inbound_nodes':[[['drop',0,0,{}]]]}],"
    "'input_layers':[['image',0,0]],'output_layers':[['out',0,0]]}}";

#define FIRST "'data_format':'channels_first'"
const char keras_3_sample[] = "{'class_name':'Functional','config':{'layers':["
    CALL("image", "InputLayer", "'batch_shape':[null,2,6,5]", "")
    CALL("extra", "InputLayer", "'batch_shape':[null,3]", "")
    CALL("stem", "Sequential", "'layers':["
         OBJECT("ZeroPadding2D", "'padding':[[1,0],[0,1]]," FIRST)
         THEN("DepthwiseConv2D", "'kernel_size':2,'depthwise_initializer':'he_normal'," FIRST)
         THEN("BatchNormalization", "'axis':1,'momentum':0.9")
         THEN("LeakyReLU", "'negative_slope':0.1") "]", OF(TENSOR("image")))
    CALL("sum", "Add", "", OF("[" TENSOR("stem") "," TENSOR("image") "]"))
    CALL("pool", "AveragePooling2D", "'padding':'same'," FIRST, OF(TENSOR("sum")))
    CALL("flat", "Reshape", "'target_shape':[-1]", OF(TENSOR("pool")))
    CALL("join", "Concatenate", "'axis':-1", OF("[" TENSOR("flat") "," TENSOR("extra") "]"))
    "{'name':'out','class_name':'Dense','config':{'units':1,'activation':'sigmoid'},"
    "'inbound_nodes':[" OF(TENSOR("join")) "]}],"
    "'input_layers':{'b':['image',0,0],'a':['extra',0,0]},'output_layers':['out',0,0]},"
    "'compile_config':{'loss':" OBJECT("MeanSquaredError", "'reduction':'auto'") "}}";
/* clang-format on */

char *keras_sample_text(const char *sample)
{
    char *text = alloc_string(sample);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    return text;
}
